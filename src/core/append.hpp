#pragma once

#include <foveal/foveal.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/batch.hpp"
#include "core/cache.hpp"
#include "core/norm_rotary.hpp"
#include "core/traits.hpp"

namespace foveal::core {

// Only from the caches that Foveal owns, which store keys less a centre and rotated;
// runtime/key_basis.hpp says why. It applies to k if there is one, and else to q.
struct BasisChange {
  Tensor centers;                     // f32 [B, Hkv, 1, D]
  Tensor product_offsets;             // Output: the product of each query and its centre.
  std::int64_t rotated_channels = 0;  // So many at a time get a Hadamard rotation; 0 is none.
  bool rotates_queries = false;       // Even beside k.

  static std::int64_t rotation_for(const CacheFormat& format, std::int64_t channels);
};

// Only from the ONNX operators: a number for each head and channel, [1, heads, 1, D], that rows
// meet after their rotary. A group of heads may share its numbers.
struct ChannelTerms {
  // Scales multiply q, and divide k and v.
  enum Use : std::uint8_t { none, biases, scales };
  Use use = none;
  Tensor q, k, v;
};

// foveal_append, validated. A foveal_norm_rotary becomes one that has only q and q_out.
struct Append {
  Tensor q, k, v, q_out;
  Cache cache;
  Batch batch;
  RmsNorm q_norm, k_norm;
  Rotary rotary;
  BasisChange basis;
  ChannelTerms terms;
  // The ONNX operators' caches are integers with no scales of their own: int8, or else nibbles that
  // count from -8, with the even channel's in the low half. k and v may be such a cache too, and
  // are then copied, or unpacked to int8.
  bool has_nibbles = false;
  Tensor status;

  [[nodiscard]] bool writes_integers() const {
    return cache.k.dtype == FOVEAL_DTYPE_I8 && !cache.k_scales;
  }
  [[nodiscard]] bool reads_integers() const { return k.dtype == FOVEAL_DTYPE_I8; }

  // The rows whose basis changes.
  [[nodiscard]] const Tensor& rebased_rows() const { return k ? k : q; }
  [[nodiscard]] std::int64_t most_keys() const;
  // More would meet in the slots of a ring.
  [[nodiscard]] std::int64_t most_sequence_rows() const {
    return cache.is_ring ? std::min(cache.capacity(), batch.tokens) : batch.tokens;
  }

  template <class Self>
  static auto tensors(Self& self) {
    return std::vector{&self.q,
                       &self.k,
                       &self.v,
                       &self.q_out,
                       &self.cache.k,
                       &self.cache.v,
                       &self.cache.k_scales,
                       &self.cache.v_scales,
                       &self.cache.page_table,
                       &self.batch.kv_lengths,
                       &self.batch.q_lengths,
                       &self.batch.q_starts,
                       &self.q_norm.weight,
                       &self.k_norm.weight,
                       &self.rotary.cos,
                       &self.rotary.sin,
                       &self.rotary.positions,
                       &self.basis.centers,
                       &self.basis.product_offsets,
                       &self.terms.q,
                       &self.terms.k,
                       &self.terms.v,
                       &self.status};
  }
  [[nodiscard]] Traits traits() const;
};

Append validate(const foveal_append& given);
Append validate(const foveal_norm_rotary& given);

}  // namespace foveal::core
