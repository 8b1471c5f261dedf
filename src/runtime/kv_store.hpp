// The memory of a KVCache.
#pragma once

#include <foveal/foveal.h>

#include <cstdint>
#include <span>
#include <vector>

#include "core/backend.hpp"

namespace foveal::runtime {

// A tensor [batch, heads, slots, channels] with a buffer of its own, or nothing. Each head starts
// on a word, so that the device can copy it.
class Store {
 public:
  Store() = default;
  Store(core::Device& device, foveal_dtype dtype, const core::Axes& shape);

  // Of some of the slots, valid while the store stays where it is.
  [[nodiscard]] foveal_tensor view(core::KeyRange slots);
  [[nodiscard]] core::Tensor tensor() const;
  // What `plan_reordering` needs in its spare buffer.
  [[nodiscard]] std::uint64_t spare_bytes(std::span<const std::int32_t> sources,
                                          std::span<const std::int64_t> filled_slots) const;
  // Adds the copies that give sequence b the filled slots of sequence sources[b]. Those that would
  // be lost pass through `spare`.
  void plan_reordering(std::span<const std::int32_t> sources,
                       std::span<const std::int64_t> filled_slots, core::Buffer& spare,
                       std::vector<core::Copy>& copies) const;
  // A copy in `bytes`, which the result views.
  [[nodiscard]] core::Tensor download(std::vector<std::byte>& bytes) const;

 private:
  // What so many slots take, in whole words.
  [[nodiscard]] std::uint64_t head_bytes(std::int64_t slots) const;
  [[nodiscard]] std::uint64_t sequence_bytes(std::int64_t slots) const;
  [[nodiscard]] core::Axes strides() const;

  foveal_buffer buffer_;
  foveal_dtype dtype_ = FOVEAL_DTYPE_NONE;
  core::Axes shape_{};
};

}  // namespace foveal::runtime
