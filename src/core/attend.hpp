#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor.hpp"
#include "core/traits.hpp"

namespace foveal::core {

struct Tuning {
  foveal_kernel kernel = FOVEAL_KERNEL_AUTO;
  std::uint32_t key_splits = 0;
  std::string tunables;
};

// foveal_attend, validated and with its defaults filled in.
struct Attend {
  Tensor q, k, v, out, lse;
  Tensor query_offsets, mask, alibi_slopes, sinks, gate, kv_lengths, q_lengths, status;
  float scale = 1;
  float softcap = 0;
  bool causal = false;
  std::int64_t window = 0;
  std::optional<std::int64_t> query_offset;
  bool round_cache_to_f16 = false;
  Tuning tuning;

  [[nodiscard]] std::int64_t batch() const { return q.shape[entry_axis]; }
  [[nodiscard]] std::int64_t q_heads() const { return q.shape[head_axis]; }
  [[nodiscard]] std::int64_t kv_heads() const { return k.shape[head_axis]; }
  [[nodiscard]] std::int64_t group_size() const { return q_heads() / kv_heads(); }
  [[nodiscard]] std::int64_t q_length() const { return q.shape[token_axis]; }
  [[nodiscard]] std::int64_t kv_length() const { return k.shape[token_axis]; }
  [[nodiscard]] std::int64_t head_dim() const { return q.shape[channel_axis]; }
  [[nodiscard]] std::int64_t value_dim() const { return v.shape[channel_axis]; }
  [[nodiscard]] bool modifies_scores() const { return softcap != 0 || mask || alibi_slopes; }

  static constexpr const char* name = "attention";
  template <class Self>
  static auto tensors(Self& self) {
    return std::vector{&self.q,     &self.k,          &self.v,         &self.out,
                       &self.lse,   &self.mask,       &self.sinks,     &self.alibi_slopes,
                       &self.gate,  &self.kv_lengths, &self.q_lengths, &self.query_offsets,
                       &self.status};
  }
  [[nodiscard]] Traits traits() const;
};

Attend validate(const foveal_attend& given);

// For the shape of a query or an output.
void check_row_limits(const Tensor& tensor);

}  // namespace foveal::core
