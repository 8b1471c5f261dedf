#include "cpu/mask_reader.hpp"

#include <limits>
#include <utility>

#include "cpu/rows.hpp"

namespace foveal::cpu {
namespace {

// The highest value of an additive mask that hides a key.
float hiding_value(const core::Mask& mask) {
  if (mask.adds_lowest_value) return -std::numeric_limits<float>::infinity();
  const foveal_dtype dtype = mask.values.dtype;
  if (dtype == FOVEAL_DTYPE_F16) return -65504;
  return dtype == FOVEAL_DTYPE_BF16 ? -0x1.fep127F : std::numeric_limits<float>::lowest();
}

}  // namespace

MaskReader::MaskReader(const Simd& simd, const core::Mask& mask)
    : simd_(simd),
      mask_(mask),
      format_(mask ? format_of(mask.values) : RowFormat{}),
      terms_{.mask = values_.data(),
             .hiding_value = hiding_value(mask),
             .adds_mask = mask.values.dtype != FOVEAL_DTYPE_BOOL} {}

void MaskReader::load(const core::Axes& query, core::KeyRange keys) {
  format_.channels = to_size(keys.size());
  simd_.widen(mask_.values.host_address(mask_.index_for(query)) + keys.begin * format_.step_bytes,
              format_, values_.data());
}

void MaskReader::load(const core::Axes& query, std::span<const std::int32_t> keys,
                      bool are_in_order) {
  if (are_in_order && std::cmp_equal(keys.back() - keys.front() + 1, keys.size())) {
    load(query, {keys.front(), keys.back() + 1});
    return;
  }
  format_.channels = keys.size();
  const std::byte* row = mask_.values.host_address(mask_.index_for(query));
  const std::size_t size = to_size(core::size_of(format_.dtype));
  std::array<std::byte, tile_keys * sizeof(float)> gathered;
  for (std::size_t place = 0; place < keys.size(); ++place)
    std::memcpy(&gathered[place * size], row + keys[place] * format_.step_bytes, size);
  simd_.widen(gathered.data(), {format_.dtype, keys.size(), to_signed(size)}, values_.data());
}

MaskBits MaskReader::bits() const {
  const MaskBits found = simd_.classify_mask(terms_, format_.channels);
  const std::uint64_t loaded = bits_of_first(format_.channels);
  return {found.shown & loaded, found.changed & loaded};
}

}  // namespace foveal::cpu
