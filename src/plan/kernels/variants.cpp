#include "plan/kernels/variants.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/error.hpp"
#include "plan/attention/key_patterns.hpp"
#include "plan/attention/stages.hpp"
#include "plan/cache/parameters.hpp"
#include "plan/kernels/geometry.hpp"
#include "plan/kernels/wgsl_geometry.hpp"

namespace foveal::plan {
namespace {

constexpr auto variant_table = std::to_array<Variant>({
    {FOVEAL_KERNEL_PREFILL_MATRIX, "prefill_matrix", Role::many_rows, Shader::prefill_matrix,
     Needs::matrices_and_lanes, prefill_matrix_geometry,
     "many rows, on matrix units, with the scores in registers"},
    {FOVEAL_KERNEL_PREFILL_MATRIX_TALL, "prefill_matrix_tall", Role::most_rows,
     Shader::prefill_matrix, Needs::matrices_and_lanes, prefill_matrix_tall_geometry,
     "so many rows that tiles of twice the height, which read the keys half as often, fill the "
     "device"},
    {FOVEAL_KERNEL_PREFILL_MATRIX_SHARED, "prefill_matrix_shared", Role::many_rows,
     Shader::prefill_matrix, Needs::matrices, prefill_matrix_geometry,
     "many rows, on matrix units, with the scores passing through shared memory"},
    {FOVEAL_KERNEL_PREFILL_TILED, "prefill_tiled", Role::many_rows, Shader::prefill_tiled,
     Needs::nothing, prefill_tiled_geometry, "many rows, in f32 register tiles"},
    {FOVEAL_KERNEL_DECODE_MATRIX, "decode_matrix", Role::few_rows, Shader::decode_matrix,
     Needs::matrices_and_lanes, decode_matrix_geometry, "few rows, on matrix units"},
    {FOVEAL_KERNEL_DECODE_TILED, "decode_tiled", Role::few_rows, Shader::decode_tiled,
     Needs::nothing, decode_tiled_geometry, "few rows, in f32, with a thread for each key"},
});

// WGSL does not let a lane reach the elements of a matrix, so its scores never stay in registers.
constexpr auto wgsl_variant_table = std::to_array<Variant>({
    {FOVEAL_KERNEL_PREFILL_MATRIX_SHARED, "prefill_matrix_shared", Role::many_rows,
     Shader::prefill_matrix, Needs::matrices, wgsl_prefill_matrix_geometry,
     "many rows, on matrix units, with the scores passing through shared memory"},
    {FOVEAL_KERNEL_PREFILL_TILED, "prefill_tiled", Role::many_rows, Shader::prefill_tiled,
     Needs::nothing, wgsl_prefill_tiled_geometry, "many rows, in f32 register tiles"},
    {FOVEAL_KERNEL_DECODE_MATRIX, "decode_matrix", Role::few_rows, Shader::decode_matrix,
     Needs::matrices, wgsl_decode_matrix_geometry, "one block of rows, on matrix units"},
    {FOVEAL_KERNEL_DECODE_SUBGROUP, "decode_subgroup", Role::few_rows, Shader::decode_subgroup,
     Needs::subgroups, wgsl_decode_subgroup_geometry,
     "few rows, in f32, with the scores passed by shuffles"},
    {FOVEAL_KERNEL_DECODE_TILED, "decode_tiled", Role::few_rows, Shader::decode_tiled,
     Needs::nothing, wgsl_decode_tiled_geometry,
     "few rows, in f32, with the cache loaded straight into registers"},
});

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

// Empty if the matrices can be used.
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

Constants operation_constants(const core::Attend& attend, Api api) {
  const Constants constants{.head_dim = to_u32(attend.head_dim()),
                            .value_dim = to_u32(attend.value_dim()),
                            .q_format = to_u32(attend.q.dtype),
                            .k_format = number_of(attend.cache.key_format()),
                            .q_vectorized = to_flag(attend.q.is_vectorized()),
                            .k_vectorized = to_flag(attend.cache.k.is_vectorized()),
                            .v_vectorized = to_flag(attend.cache.v.is_vectorized()),
                            .modifies_scores = to_flag(attend.modifies_scores()),
                            .cache_slots = slots_of(attend.cache),
                            .is_ragged = to_flag(is_ragged(attend)),
                            .page_tile_vectors = 1,
                            .mask_format = to_u32(attend.mask.values.dtype),
                            .v_format = number_of(attend.cache.value_format())};
  Constants ended = with_epilogue(constants, attend, api);
  ended.absent_flags |=
      flag_if(!attend.key_ranges, HAS_KEY_RANGES) | flag_if(!attend.batch.kv_starts, HAS_KV_STARTS);
  return ended;
}

bool is_decode_without_matrices(Shader shader) {
  return shader == Shader::decode_tiled || shader == Shader::decode_subgroup;
}

// Empty if the threads that shuffle among themselves are sure to be in one subgroup.
std::string subgroup_obstacle(const Constants& constants, const Capabilities& capabilities) {
  if (capabilities.min_subgroup_size == 0) return "the device has no subgroups of a known size";
  if (constants.lane_width <= capabilities.min_subgroup_size) return {};
  return core::format("it needs subgroups of {} threads, and the device's may have {}",
                      constants.lane_width, capabilities.min_subgroup_size);
}

Tunables starting_tunables(const Variant& variant, const core::Attend& attend,
                           const Capabilities& capabilities, const MatrixUnit& unit) {
  Tunables tunables = tunables_for(variant.shader, variant.role, capabilities, unit, attend);
  if (is_decode_without_matrices(variant.shader)) {
    // Without matrices an idle row costs as much as a real one, and a decode step has one token.
    tunables.thread_rows =
        std::min(tunables.thread_rows, std::bit_ceil(to_u32(attend.group_size())));
  }
  const bool is_wgsl = capabilities.api == Api::webgpu;
  if (is_wgsl && unit.columns == 8) tunables.key_blocks *= 2;  // The table counts blocks of 16.
  const std::uint32_t threads_down = is_wgsl ? wgsl_threads_down(tunables) : tiled_threads_down;
  suit_to_key_pattern(tunables, variant.role, attend, unit.rows != 0 ? unit.rows : threads_down);
  return tunables;
}

// Halves the first tunable that can help. Those that cost least go first.
bool shrink(Tunables& tunables, Shader shader, bool needs_fewer_threads) {
  constexpr std::uint32_t short_segment = 256;
  if (!needs_fewer_threads && tunables.stretch_length > short_segment) {
    tunables.stretch_length /= 2;
    return true;
  }
  const auto halve = [](std::uint32_t& tunable, std::uint32_t least) {
    return tunable > least && (tunable /= 2) != 0;
  };
  if (needs_fewer_threads)
    return halve(tunables.teams, 1) || halve(tunables.workgroup_threads, 128);
  const bool stages_keys = !is_decode_without_matrices(shader);
  return halve(tunables.staged_steps, stages_keys ? 2 : 1) ||
         (stages_keys && halve(tunables.key_blocks, 1)) || halve(tunables.teams, 1) ||
         halve(tunables.thread_rows, 1);
}

}  // namespace

std::span<const Variant> variants(Api api) {
  if (api == Api::webgpu) return wgsl_variant_table;
  return variant_table;
}

const Variant* find_variant(foveal_kernel kernel, Api api) {
  const std::span<const Variant> table = variants(api);
  const auto found = std::ranges::find(table, kernel, &Variant::kernel);
  return found != table.end() ? &*found : nullptr;
}

const Variant& variant_of(foveal_kernel kernel, Api api) {
  const Variant* found = find_variant(kernel, api);
  if (found == nullptr)
    core::fail(FOVEAL_ERROR_UNSUPPORTED, "{} cannot run: {} has no such kernel", name_of(kernel),
               api == Api::webgpu ? "WebGPU" : "Vulkan");
  return *found;
}

const char* name_of(foveal_kernel kernel) {
  for (const Api api : {Api::vulkan, Api::webgpu}) {
    if (const Variant* variant = find_variant(kernel, api)) return variant->name;
  }
  return "auto";
}

std::vector<foveal_kernel> all_kernels() {
  std::vector<foveal_kernel> kernels;
  for (const Api api : {Api::vulkan, Api::webgpu}) {
    for (const Variant& variant : variants(api)) {
      if (std::ranges::count(kernels, variant.kernel) == 0) kernels.push_back(variant.kernel);
    }
  }
  return kernels;
}

// The rarer tensors are ruled out all together or not at all, which keeps the pipelines few.
Constants with_epilogue(Constants constants, const core::Attend& signature, Api api) {
  // Only fp8 leaves its scales to the end.
  if (signature.cache.k.dtype == FOVEAL_DTYPE_F8_E4M3) constants.k_format = FORMAT_F8_E4M3;
  if (signature.cache.v.dtype == FOVEAL_DTYPE_F8_E4M3) constants.v_format = FORMAT_F8_E4M3;
  if (api == Api::webgpu) return constants;
  const bool has_extras =
      signature.lse || signature.sinks || signature.gate || signature.alibi_slopes;
  constants.absent_flags = flag_if(!has_extras, HAS_LSE | HAS_SINKS | HAS_GATE | HAS_ALIBI) |
                           flag_if(!signature.mask_factors, HAS_MASK_FACTORS) |
                           flag_if(!signature.product_offsets, HAS_PRODUCT_OFFSETS);
  constants.out_format = to_u32(signature.out.dtype);
  constants.out_vectorized = to_flag(signature.out.is_vectorized());
  return constants;
}

Fit fit(const Variant& variant, const core::Attend& signature, const Capabilities& capabilities) {
  Pipeline pipeline{.shader = variant.shader};
  MatrixUnit unit;
  if (variant.needs == Needs::matrices || variant.needs == Needs::matrices_and_lanes) {
    pipeline.operands = operands_for(signature, capabilities);
    std::string obstacle = matrix_obstacle(variant, signature, capabilities);
    if (!obstacle.empty()) return {.obstacle = std::move(obstacle)};
    unit = unit_for(pipeline.operands, capabilities).value_or(unit);
    if (variant.needs == Needs::matrices) unit.lanes.reset();
    pipeline.subgroup_size = unit.subgroup_size();
    pipeline.is_transposed = unit.is_transposed();
  }
  // The lanes of a transposed right matrix would each fetch many keys, or the same ones. So there
  // few rows are one team of the prefill shader.
  const auto geometry = unit.is_transposed() ? prefill_matrix_geometry : variant.geometry;
  if (unit.is_transposed()) pipeline.shader = Shader::prefill_matrix;

  Tunables tunables = starting_tunables(variant, signature, capabilities, unit);
  if (unit.is_transposed() && variant.role == Role::few_rows) tunables.teams = 1;
  // A software driver's compiler takes up to ten times as long over the loops unrolled.
  pipeline.unrolls = capabilities.vendor != Vendor::software ||
                     (capabilities.api == Api::webgpu && tunables.unrolled_vectors > 1);
  Constants of_operation = operation_constants(signature, capabilities.api);
  of_operation.operand_format = to_u32(pipeline.operands);
  of_operation.scales_products = to_flag(scales_products(signature, pipeline.operands));
  of_operation.values_in_keys = to_flag(variant.role == Role::values_in_keys);
  for (;;) {
    pipeline.constants =
        with_key_pattern(geometry(of_operation, unit, tunables), variant.role, signature, tunables);
    const Constants& constants = pipeline.constants;
    const bool needs_fewer_threads =
        constants.workgroup_threads > capabilities.max_workgroup_threads;
    if (!needs_fewer_threads && constants.shared_bytes() <= capabilities.max_shared_bytes) break;
    if (!shrink(tunables, variant.shader, needs_fewer_threads)) {
      return {.obstacle = core::format(
                  "it needs {} threads and {} bytes of shared memory, and the device has {} and {}",
                  constants.workgroup_threads, constants.shared_bytes(),
                  capabilities.max_workgroup_threads, capabilities.max_shared_bytes)};
    }
  }
  if (variant.needs == Needs::subgroups) {
    std::string obstacle = subgroup_obstacle(pipeline.constants, capabilities);
    if (!obstacle.empty()) return {.obstacle = std::move(obstacle)};
  }
  return {.kernel =
              Kernel{.role = variant.role,
                     .name = variant.name,
                     .reason = variant.summary,
                     .pipeline = pipeline,
                     .resident_workgroups = capabilities.core_count * tunables.workgroups_per_core,
                     .min_split_keys = tunables.min_split_keys,
                     .group_heads = group_heads(variant.role, signature),
                     .group_rows = group_rows(variant.role, signature, pipeline.constants)},
          .tunables = tunables};
}

}  // namespace foveal::plan
