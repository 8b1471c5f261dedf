#include "plan/kernels/variants.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/error.hpp"
#include "plan/attention/key_patterns.hpp"
#include "plan/attention/stages.hpp"
#include "plan/cache/parameters.hpp"
#include "plan/kernels/geometry.hpp"
#include "plan/kernels/obstacles.hpp"
#include "plan/kernels/tiled_geometry.hpp"
#include "plan/kernels/wgsl_geometry.hpp"

namespace foveal::plan {
namespace {

constexpr Variant prefill_tiled{FOVEAL_KERNEL_PREFILL_TILED,
                                "prefill_tiled",
                                Role::many_rows,
                                Shader::prefill_tiled,
                                Needs::nothing,
                                prefill_tiled_geometry,
                                "many rows, in f32 register tiles"};
constexpr Variant decode_subgroup{FOVEAL_KERNEL_DECODE_SUBGROUP,
                                  "decode_subgroup",
                                  Role::few_rows,
                                  Shader::decode_subgroup,
                                  Needs::subgroups,
                                  decode_subgroup_geometry,
                                  "few rows, in f32, with the scores passed by shuffles"};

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
    {FOVEAL_KERNEL_PREFILL_DOT2, "prefill_dot2", Role::many_rows, Shader::prefill_tiled,
     Needs::dot2, prefill_tiled_geometry,
     "many rows, in register tiles of packed f16 with f32 sums"},
    prefill_tiled,
    {FOVEAL_KERNEL_DECODE_MATRIX, "decode_matrix", Role::few_rows, Shader::decode_matrix,
     Needs::matrices_and_lanes, decode_matrix_geometry, "few rows, on matrix units"},
    decode_subgroup,
    {FOVEAL_KERNEL_DECODE_TILED, "decode_tiled", Role::few_rows, Shader::decode_tiled,
     Needs::nothing, decode_tiled_geometry, "few rows, in f32, with a thread for each key"},
});

// WGSL does not let a lane reach the elements of a matrix, so its scores never stay in registers.
constexpr auto wgsl_variant_table = std::to_array<Variant>({
    {FOVEAL_KERNEL_PREFILL_MATRIX_SHARED, "prefill_matrix_shared", Role::many_rows,
     Shader::prefill_matrix, Needs::matrices, wgsl_prefill_matrix_geometry,
     "many rows, on matrix units, with the scores passing through shared memory"},
    prefill_tiled,
    {FOVEAL_KERNEL_DECODE_MATRIX, "decode_matrix", Role::few_rows, Shader::decode_matrix,
     Needs::matrices, wgsl_decode_matrix_geometry, "one block of rows, on matrix units"},
    decode_subgroup,
    {FOVEAL_KERNEL_DECODE_TILED, "decode_tiled", Role::few_rows, Shader::decode_tiled,
     Needs::nothing, wgsl_decode_tiled_geometry,
     "few rows, in f32, with the cache loaded straight into registers"},
});

std::array<std::uint32_t, 4> level_words(const core::CacheFormat& format) {
  using Words = std::array<std::uint32_t, 4>;
  return format.coding.levels != nullptr ? std::bit_cast<Words>(*format.coding.levels) : Words{};
}

Constants operation_constants(const core::Attend& attend, Api api) {
  constexpr std::uint32_t wgsl_common_vectors = 6;  // For numbers that pass one at a time.
  const auto k_levels = level_words(attend.cache.key_format());
  const auto v_levels = level_words(attend.cache.value_format());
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
                            .page_tile_vectors = to_flag(api == Api::vulkan),
                            .mask_format = to_u32(attend.mask.values.dtype),
                            .v_format = number_of(attend.cache.value_format()),
                            .k_levels_0 = k_levels[0],
                            .k_levels_1 = k_levels[1],
                            .k_levels_2 = k_levels[2],
                            .k_levels_3 = k_levels[3],
                            .v_levels_0 = v_levels[0],
                            .v_levels_1 = v_levels[1],
                            .v_levels_2 = v_levels[2],
                            .v_levels_3 = v_levels[3],
                            .common_vectors = api == Api::webgpu ? wgsl_common_vectors : 0};
  Constants ended = with_epilogue(constants, attend, api);
  ended.absent_flags |=
      flag_if(!attend.key_ranges, HAS_KEY_RANGES) | flag_if(!attend.batch.kv_starts, HAS_KV_STARTS);
  return ended;
}

bool is_decode_without_matrices(Shader shader) {
  return shader == Shader::decode_tiled || shader == Shader::decode_subgroup;
}

Tunables starting_tunables(const Variant& variant, const core::Attend& attend,
                           const Capabilities& capabilities, const MatrixUnit& unit) {
  Tunables tunables = tunables_for(variant.shader, variant.role, capabilities, unit, attend);
  if (is_decode_without_matrices(variant.shader)) {
    // Without matrices an idle row costs as much as a real one, and a decode step has one token.
    tunables.thread_rows =
        std::min(tunables.thread_rows, std::bit_ceil(to_u32(attend.group_size())));
  }
  // The table counts blocks of 16.
  if (capabilities.api == Api::webgpu && unit.columns == 8) tunables.key_blocks *= 2;
  suit_to_key_pattern(tunables, variant.role, attend,
                      unit.rows != 0 ? unit.rows : tiled_threads_down(tunables));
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

Fit fit(const Variant& variant, const core::Attend& signature, const Capabilities& capabilities,
        Shrinking shrinking) {
  Pipeline pipeline{.shader = variant.shader};
  MatrixUnit unit;
  if (variant.needs_matrices()) {
    pipeline.operands = operands_for(signature, capabilities);
    std::string obstacle = matrix_obstacle(variant, signature, capabilities);
    if (!obstacle.empty()) return {.obstacle = std::move(obstacle)};
    unit = unit_for(pipeline.operands, capabilities).value_or(unit);
    if (variant.needs == Needs::matrices) unit.lanes.reset();
    pipeline.subgroup_size = unit.subgroup_size();
    pipeline.is_transposed = unit.is_transposed();
  }
  if (variant.needs == Needs::dot2) {
    std::string obstacle = dot2_obstacle(signature, capabilities);
    if (!obstacle.empty()) return {.obstacle = std::move(obstacle)};
    pipeline.operands = FOVEAL_DTYPE_F16;
  }
  if (variant.needs == Needs::subgroups && capabilities.api == Api::vulkan)
    pipeline.subgroup_size = capabilities.min_subgroup_size;
  Tunables tunables = starting_tunables(variant, signature, capabilities, unit);
  auto geometry = variant.geometry;
  // The lanes of a transposed right matrix would each fetch many keys, or the same ones. So there
  // few rows are one team of the prefill shader.
  if (unit.is_transposed() && variant.role == Role::few_rows) {
    pipeline.shader = Shader::prefill_matrix;
    geometry = prefill_matrix_geometry;
    tunables.teams = 1;
  }
  // A software driver's compiler takes up to ten times as long over the loops unrolled.
  pipeline.unrolls = capabilities.vendor != Vendor::software ||
                     (capabilities.api == Api::webgpu && tunables.unrolled_vectors > 1);
  Constants of_operation = operation_constants(signature, capabilities.api);
  of_operation.operand_format = to_u32(pipeline.operands);
  of_operation.scales_products = to_flag(scales_products(signature, pipeline.operands));
  of_operation.values_in_keys = to_flag(variant.role == Role::values_in_keys);
  std::uint32_t most_threads = capabilities.max_workgroup_threads;
  if (pipeline.subgroup_size != 0)
    most_threads =
        std::min(most_threads, capabilities.max_workgroup_subgroups * pipeline.subgroup_size);
  for (;;) {
    pipeline.constants =
        with_key_pattern(geometry(of_operation, unit, tunables), variant.role, signature, tunables);
    const Constants& constants = pipeline.constants;
    const bool needs_fewer_threads = constants.workgroup_threads > most_threads;
    if (!needs_fewer_threads && constants.shared_bytes() <= capabilities.max_shared_bytes) break;
    if (shrinking == Shrinking::forbidden ||
        !shrink(tunables, variant.shader, needs_fewer_threads)) {
      return {
          .obstacle = core::format(
              "its {} threads and {} bytes of shared memory do not fit in the device's {} and {}",
              constants.workgroup_threads, constants.shared_bytes(), most_threads,
              capabilities.max_shared_bytes)};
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
