// The C++ view of what the planner and the kernels both define from interface/.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

#include "core/append.hpp"
#include "core/cache.hpp"
#include "core/find_centers.hpp"
#include "core/limits.hpp"
#include "core/mask.hpp"
#include "core/recount.hpp"

namespace foveal::plan {

// NOLINTBEGIN(readability-identifier-naming,*-avoid-c-arrays): GLSL's names and arrays.
using uint = std::uint32_t;
struct alignas(8) uvec2 {
  std::uint64_t bits;
};
#include "plan/interface/parameters.inc"
// NOLINTEND(readability-identifier-naming,*-avoid-c-arrays)

static_assert(sizeof(TensorView) % 16 == 0 && sizeof(AttendSizes) % 16 == 0 &&
              sizeof(AttendOptions) % 16 == 0 && sizeof(MergeParameters) % 16 == 0 &&
              sizeof(SlotMap) % 16 == 0 && sizeof(RowStream) % 16 == 0 &&
              sizeof(BlockSizes) % 16 == 0 && sizeof(Count) % 16 == 0 &&
              sizeof(MaskSizes) % 16 == 0 && sizeof(BasisChange) % 16 == 0 &&
              sizeof(CopiedPart) % 16 == 0);
static_assert(FORMAT_F32 == FOVEAL_DTYPE_F32 && FORMAT_F16 == FOVEAL_DTYPE_F16 &&
              FORMAT_BF16 == FOVEAL_DTYPE_BF16 && FORMAT_I32 == FOVEAL_DTYPE_I32 &&
              FORMAT_BOOL == FOVEAL_DTYPE_BOOL && FORMAT_I8 == FOVEAL_DTYPE_I8 &&
              FORMAT_I64 == FOVEAL_DTYPE_I64 && FORMAT_F8_E4M3 == FOVEAL_DTYPE_F8_E4M3 &&
              FORMAT_NONE == FOVEAL_DTYPE_NONE);
static_assert(
    FAULT_KV_LENGTH == FOVEAL_FAULT_KV_LENGTH && FAULT_Q_LENGTH == FOVEAL_FAULT_Q_LENGTH &&
    FAULT_QUERY_OFFSET == FOVEAL_FAULT_QUERY_OFFSET && FAULT_Q_START == FOVEAL_FAULT_Q_START &&
    FAULT_PAGE == FOVEAL_FAULT_PAGE && FAULT_ROTARY_POSITION == FOVEAL_FAULT_ROTARY_POSITION &&
    FAULT_BLOCK_ROW == FOVEAL_FAULT_BLOCK_ROW && FAULT_BLOCK_COLUMN == FOVEAL_FAULT_BLOCK_COLUMN &&
    FAULT_INDEX == FOVEAL_FAULT_INDEX && FAULT_SCORE == FOVEAL_FAULT_SCORE &&
    FAULT_KV_START == FOVEAL_FAULT_KV_START && FAULT_VISIBLE_KEYS == FOVEAL_FAULT_VISIBLE_KEYS &&
    FAULT_MOVE == FOVEAL_FAULT_MOVE && FAULT_NOT_FINITE == FOVEAL_FAULT_NOT_FINITE);
static_assert(TERMS_ARE_BIASES == core::ChannelTerms::biases &&
              TERMS_ARE_SCALES == core::ChannelTerms::scales);
static_assert(SUMMARY_QUERIES == core::summary_queries && SUMMARY_BLOCKS == core::summary_blocks &&
              SUMMARY_BLOCK_KEYS == core::summary_block_keys);
static_assert(MAX_POSITION == core::max_length && MAX_MERGE_PARTS == core::max_merge_parts &&
              SCALE_GROUP == FOVEAL_SCALE_GROUP && BLOCK_CHANNELS == core::block_channels &&
              MAX_COUNTS == core::max_counts && CENTER_SAMPLES == core::center_samples);

// The least that Vulkan promises of a uniform block.
inline constexpr std::uint32_t max_parameter_bytes = 16384;
static_assert(sizeof(MergeParameters) <= max_parameter_bytes);

// What kernels know a format by.
inline std::uint32_t number_of(const core::CacheFormat& format) {
  const core::BlockCoding& coding = format.coding;
  return static_cast<uint>(format.dtype) +
         static_cast<uint>(coding.quant_bits) * FORMAT_QUANT_BITS_UNIT +
         static_cast<uint>(coding.zero_point) * FORMAT_ZERO_POINT_UNIT +
         (coding.has_minimum ? FORMAT_HAS_MINIMUM : 0) +
         (coding.levels != nullptr ? FORMAT_HAS_LEVELS : 0);
}

inline const core::CacheFormat& format_numbered(std::uint32_t number) {
  return core::cache_format(static_cast<foveal_dtype>(number % FORMAT_QUANT_BITS_UNIT));
}

// A member's place is its constant's id.
struct Constants {
#define CONSTANT(id, NAME, name) std::uint32_t name = 0;
#include "plan/interface/constants.inc"
#include "plan/interface/wgsl_constants.inc"
#undef CONSTANT

  auto operator<=>(const Constants&) const = default;

  [[nodiscard]] const core::CacheFormat& key_format() const { return format_numbered(k_format); }
  [[nodiscard]] const core::CacheFormat& value_format() const { return format_numbered(v_format); }
  [[nodiscard]] bool has_quantized_cache() const {
    return key_format().is_quantized() || value_format().is_quantized();
  }
  [[nodiscard]] std::uint32_t shared_bytes() const {
    return 16 * (row_tile_vectors + key_tile_vectors + value_tile_vectors + exchange_vectors +
                 statistics_vectors + scale_tile_vectors + page_tile_vectors + key_list_vectors +
                 common_vectors);
  }
};

#define CONSTANT(id, NAME, name) static_assert(offsetof(Constants, name) == sizeof(uint) * (id));
#include "plan/interface/constants.inc"
#include "plan/interface/wgsl_constants.inc"
#undef CONSTANT

}  // namespace foveal::plan
