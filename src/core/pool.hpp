#pragma once

#include <foveal/top_k.h>

#include <vector>

#include "core/norm_rotary.hpp"
#include "core/traits.hpp"

namespace foveal::core {

// foveal_pool, validated. The batch's tokens are the new ones.
struct Pool {
  Tensor k, out, status;
  Batch batch;
  RmsNorm norm;
  Rotary rotary;
  std::int64_t block_size = 1;
  bool is_ring = false;

  struct BlockRange {
    std::int64_t begin, end;
  };
  [[nodiscard]] std::int64_t capacity() const { return k.shape[token_axis]; }
  // That both k and out have room for.
  [[nodiscard]] std::int64_t most_keys() const;
  // For a batch on the host.
  [[nodiscard]] BlockRange completed_blocks(std::int64_t sequence) const;

  template <class Self>
  static auto tensors(Self& self) {
    return std::vector{
        &self.k,           &self.out,        &self.batch.kv_lengths, &self.batch.q_lengths,
        &self.norm.weight, &self.rotary.cos, &self.rotary.sin,       &self.rotary.positions,
        &self.status};
  }
  [[nodiscard]] Traits traits() const;
};

Pool validate(const foveal_pool& given);

}  // namespace foveal::core
