// Reads a dense mask, a row and a tile of keys at a time.
#pragma once

#include <array>
#include <span>

#include "core/mask.hpp"
#include "core/window.hpp"
#include "cpu/simd.hpp"

namespace foveal::cpu {

class MaskReader {
 public:
  MaskReader(const Simd& simd, const core::Mask& mask);

  // Both read the row for an index of the queries, at up to a tile of keys. These have to rise,
  // unless `are_in_order` is false.
  void load(const core::Axes& query, std::span<const std::int32_t> keys, bool are_in_order);
  void load(const core::Axes& query, core::KeyRange keys);

  // These two are about what was loaded last. The terms have no factor, and nothing else yet.
  [[nodiscard]] const ScoreTerms& terms() const { return terms_; }
  [[nodiscard]] MaskBits bits() const;

 private:
  const Simd& simd_;
  const core::Mask& mask_;
  RowFormat format_;
  std::array<float, tile_keys> values_;
  ScoreTerms terms_;
};

// Of the first `count` keys.
constexpr std::uint64_t bits_of_first(std::size_t count) {
  return count == tile_keys ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
}

}  // namespace foveal::cpu
