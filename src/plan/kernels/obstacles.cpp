#include "plan/kernels/obstacles.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace foveal::plan {
namespace {

// They have to hold K exactly, unless the caller allows otherwise, and the range of V.
foveal_dtype narrowest_operands(const core::Attend& attend) {
  const core::Cache& cache = attend.cache;
  if (cache.has_dtype(FOVEAL_DTYPE_F32) && !attend.round_cache_to_f16) return FOVEAL_DTYPE_F32;
  if (cache.key_format().is_quantized() && attend.q.dtype == FOVEAL_DTYPE_BF16)
    return FOVEAL_DTYPE_BF16;
  if (!cache.has_dtype(FOVEAL_DTYPE_BF16)) return FOVEAL_DTYPE_F16;
  const bool keys_fit = cache.k.dtype == FOVEAL_DTYPE_BF16 || cache.key_format().is_quantized();
  return keys_fit ? FOVEAL_DTYPE_BF16 : FOVEAL_DTYPE_F32;
}

}  // namespace

const std::optional<MatrixUnit>& unit_for(foveal_dtype operands, const Capabilities& capabilities) {
  if (operands == FOVEAL_DTYPE_F32) return capabilities.f32_matrices;
  return operands == FOVEAL_DTYPE_BF16 ? capabilities.bf16_matrices : capabilities.f16_matrices;
}

// f32 operands hold every format exactly, so they stand in where the narrow ones are missing.
foveal_dtype operands_for(const core::Attend& attend, const Capabilities& capabilities) {
  const foveal_dtype narrowest = narrowest_operands(attend);
  return !unit_for(narrowest, capabilities) && capabilities.f32_matrices ? FOVEAL_DTYPE_F32
                                                                         : narrowest;
}

// Quants times their scales have more digits than 16-bit operands hold.
bool scales_products(const core::Attend& attend, foveal_dtype operands) {
  const core::CacheFormat& keys = attend.cache.key_format();
  return keys.scale_channels != 0 && operands != FOVEAL_DTYPE_F32 &&
         !(keys.has_blocks() && attend.round_cache_to_f16);
}

std::string matrix_obstacle(const Variant& variant, const core::Attend& attend,
                            const Capabilities& capabilities) {
  const foveal_dtype operands = operands_for(attend, capabilities);
  const std::optional<MatrixUnit>& unit = unit_for(operands, capabilities);
  // Even f32 matrices would round a long sum once for every few keys.
  if (narrowest_operands(attend) == FOVEAL_DTYPE_F32) {
    return attend.cache.v.dtype == FOVEAL_DTYPE_BF16
               ? "no 16-bit operands hold both K and V"
               : "the cache is f32, and round_cache_to_f16 is off";
  }
  if (operands == FOVEAL_DTYPE_F16 && attend.q.dtype == FOVEAL_DTYPE_BF16) {
    return "a bf16 query would have to be narrowed to f16";
  }
  if (!unit) return core::format("the device has no usable {} matrices", core::name_of(operands));
  if (variant.needs == Needs::matrices_and_lanes && !unit->lanes) {
    return "the device's matrices have no lane layout that keeps scores in registers";
  }
  const core::CacheFormat& keys = attend.cache.key_format();
  if (capabilities.api == Api::webgpu && keys.coding.has_minimum &&
      scales_products(attend, operands))
    return core::format("it would have to round keys of {}", keys.name);
  const bool stages_decode = capabilities.api == Api::webgpu || unit->is_transposed();
  if (variant.shader == Shader::decode_matrix && !stages_decode &&
      scales_products(attend, operands) && unit->lanes &&
      8 * unit->columns / unit->lanes->right.lane_rows > keys.scale_channels) {
    return "the device's lane layout would mix channels of K that have different scales";
  }
  if (variant.role == Role::most_rows && unit->is_transposed())
    return "the device has too few registers for two matrices of rows";
  constexpr std::int64_t widest_tall_head = 128;
  if (variant.role == Role::most_rows &&
      std::max(attend.head_dim(), attend.value_dim()) > widest_tall_head) {
    return core::format("its registers hold heads of up to {} channels", widest_tall_head);
  }
  constexpr std::int64_t most_tiled_heads = 4;
  if (attend.tuning.kernel != FOVEAL_KERNEL_AUTO) return {};
  const bool is_decode = variant.shader == Shader::decode_matrix;
  if (is_decode && stages_decode && attend.group_size() <= most_tiled_heads)
    return "with so few heads in a group, staging the cache would cost more than matrices save";
  // Intel's compiler spills 100 to 300 registers with 8 lanes, and decode gains little with 16.
  if (unit->depth() > unit->columns && (is_decode || unit->subgroup_size() == 8))
    return "its spills would cost more than matrices save";
  return {};
}

std::string dot2_obstacle(const core::Attend& attend, const Capabilities& capabilities) {
  if (!capabilities.has_dot2) return "the device has no dot product of packed f16 in use";
  if (narrowest_operands(attend) != FOVEAL_DTYPE_F16 || scales_products(attend, FOVEAL_DTYPE_F16))
    return "it would have to round the cache to f16";
  if (attend.q.dtype == FOVEAL_DTYPE_BF16) return "a bf16 query would have to be narrowed to f16";
  return {};
}

std::string subgroup_obstacle(const Constants& constants, const Capabilities& capabilities) {
  if (capabilities.min_subgroup_size == 0) return "the device has no subgroups of a known size";
  if (constants.lane_width <= capabilities.min_subgroup_size) return {};
  return core::format("it needs subgroups of {} threads, and the device's may have {}",
                      constants.lane_width, capabilities.min_subgroup_size);
}

}  // namespace foveal::plan
