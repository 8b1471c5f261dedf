#include "plan/variants.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/text.hpp"
#include "plan/cache_parameters.hpp"
#include "plan/geometry.hpp"
#include "plan/stages.hpp"
#include "plan/walks.hpp"

namespace foveal::plan {
namespace {

constexpr auto variant_table = std::to_array<Variant>({
    {FOVEAL_KERNEL_PREFILL_MATRIX, "prefill_matrix", Role::many_rows, Shader::prefill_matrix,
     Needs::matrices_and_lanes, prefill_matrix_geometry,
     "many rows, on matrix units, with the scores in registers"},
    {FOVEAL_KERNEL_PREFILL_MATRIX_SHARED, "prefill_matrix_shared", Role::many_rows,
     Shader::prefill_matrix, Needs::matrices, prefill_matrix_geometry,
     "many rows, on matrix units, with the scores passing through shared memory"},
    {FOVEAL_KERNEL_PREFILL_TILED, "prefill_tiled", Role::many_rows, Shader::prefill_tiled,
     Needs::nothing, prefill_tiled_geometry, "many rows, in f32 register tiles"},
    {FOVEAL_KERNEL_DECODE_MATRIX, "decode_matrix", Role::few_rows, Shader::decode_matrix,
     Needs::matrices_and_lanes, decode_matrix_geometry,
     "few rows, on matrix units, with the cache loaded straight into registers"},
    {FOVEAL_KERNEL_DECODE_TILED, "decode_tiled", Role::few_rows, Shader::decode_tiled,
     Needs::nothing, decode_tiled_geometry, "few rows, in f32, with a thread for each key"},
});

foveal_dtype operands_for(const core::Attend& attend) {
  const foveal_dtype cached = attend.cache.k.dtype;
  if (cached == FOVEAL_DTYPE_I8 && attend.q.dtype == FOVEAL_DTYPE_BF16) return FOVEAL_DTYPE_BF16;
  const bool rounds = cached == FOVEAL_DTYPE_F32 && attend.round_cache_to_f16;
  return rounds || cached == FOVEAL_DTYPE_I8 ? FOVEAL_DTYPE_F16 : cached;
}

// Empty if the matrices can be used.
std::string matrix_obstacle(const Variant& variant, const core::Attend& attend,
                            const std::optional<MatrixUnit>& unit) {
  const foveal_dtype operands = operands_for(attend);
  if (operands == FOVEAL_DTYPE_F32) return "the cache is f32, and round_cache_to_f16 is off";
  if (operands == FOVEAL_DTYPE_F16 && attend.q.dtype == FOVEAL_DTYPE_BF16) {
    return "a bf16 query would have to be narrowed to f16";
  }
  if (!unit) return core::format("the device has no usable {} matrices", core::name_of(operands));
  if (variant.needs == Needs::matrices_and_lanes && !unit->lanes) {
    return "the device's matrices have no lane layout that keeps scores in registers";
  }
  if (variant.shader == Shader::decode_matrix && attend.cache.k_scales && unit->lanes &&
      8 * unit->columns / unit->lanes->right.lane_rows > SCALE_GROUP) {
    return "the device's lane layout would mix channels of K that have different scales";
  }
  return {};
}

Constants operation_constants(const core::Attend& attend) {
  return {.head_dim = to_u32(attend.head_dim()),
          .value_dim = to_u32(attend.value_dim()),
          .q_format = to_u32(attend.q.dtype),
          .cache_format = to_u32(attend.cache.k.dtype),
          .q_vectorized = to_flag(attend.q.is_vectorized()),
          .k_vectorized = to_flag(attend.cache.k.is_vectorized()),
          .v_vectorized = to_flag(attend.cache.v.is_vectorized()),
          .modifies_scores = to_flag(attend.modifies_scores()),
          .cache_slots = slots_of(attend.cache),
          .is_ragged = to_flag(is_ragged(attend)),
          .page_tile_vectors = 1};
}

Tunables starting_tunables(const Variant& variant, const core::Attend& attend, Vendor vendor,
                           const MatrixUnit& unit) {
  const std::uint32_t widest_head = to_u32(std::max(attend.head_dim(), attend.value_dim()));
  Tunables tunables = tunables_for(variant.shader, vendor, attend.cache.k.dtype, widest_head,
                                   attend.tuning.tunables);
  if (variant.shader == Shader::decode_tiled) {
    // Without matrices an idle row costs as much as a real one, and a decode step has one token.
    tunables.thread_rows =
        std::min(tunables.thread_rows, std::bit_ceil(to_u32(attend.group_size())));
  }
  suit_to_walk(tunables, variant.role, attend, unit.rows != 0 ? unit.rows : tiled_threads_down);
  return tunables;
}

// Halves the first tunable that can help. Those that cost least go first.
bool shrink(Tunables& tunables, bool needs_fewer_threads) {
  constexpr std::uint32_t short_stretch = 256;
  if (!needs_fewer_threads && tunables.stretch_length > short_stretch) {
    tunables.stretch_length /= 2;
    return true;
  }
  for (std::uint32_t* tunable : {&tunables.key_blocks, &tunables.teams, &tunables.thread_rows}) {
    if (*tunable > 1 && (!needs_fewer_threads || tunable == &tunables.teams)) {
      *tunable /= 2;
      return true;
    }
  }
  return false;
}

}  // namespace

std::span<const Variant> variants() { return variant_table; }

const char* name_of(foveal_kernel kernel) {
  return kernel == FOVEAL_KERNEL_AUTO
             ? "auto"
             : std::ranges::find(variant_table, kernel, &Variant::kernel)->name;
}

Fit fit(const Variant& variant, const core::Attend& signature, const Capabilities& capabilities) {
  Pipeline pipeline{.shader = variant.shader};
  MatrixUnit unit;
  if (variant.needs != Needs::nothing) {
    pipeline.operands = operands_for(signature);
    const auto& available = pipeline.operands == FOVEAL_DTYPE_BF16 ? capabilities.bf16_matrices
                                                                   : capabilities.f16_matrices;
    std::string obstacle = matrix_obstacle(variant, signature, available);
    if (!obstacle.empty()) return {.obstacle = std::move(obstacle)};
    unit = available.value_or(unit);
    if (variant.needs == Needs::matrices) unit.lanes.reset();
    pipeline.subgroup_size = unit.subgroup_size();
  }
  // A software driver's compiler takes up to ten times as long over the loops unrolled.
  pipeline.unrolls = capabilities.vendor != Vendor::software;

  Tunables tunables = starting_tunables(variant, signature, capabilities.vendor, unit);
  for (;;) {
    pipeline.constants = with_walk(variant.geometry(operation_constants(signature), unit, tunables),
                                   variant.role, signature, tunables);
    const Constants& constants = pipeline.constants;
    const bool needs_fewer_threads =
        constants.workgroup_threads > capabilities.max_workgroup_threads;
    if (!needs_fewer_threads && constants.shared_bytes() <= capabilities.max_shared_bytes) break;
    if (!shrink(tunables, needs_fewer_threads)) {
      return {.obstacle = core::format(
                  "it needs {} threads and {} bytes of shared memory, and the device has {} and {}",
                  constants.workgroup_threads, constants.shared_bytes(),
                  capabilities.max_workgroup_threads, capabilities.max_shared_bytes)};
    }
  }
  return {.kernel =
              Kernel{.role = variant.role,
                     .name = variant.name,
                     .reason = variant.summary,
                     .pipeline = pipeline,
                     .resident_workgroups = capabilities.core_count * tunables.workgroups_per_core,
                     .min_split_keys = tunables.min_split_keys,
                     .group_heads = group_heads(variant.role, signature),
                     .group_rows = group_rows(variant.role, signature, pipeline.constants)}};
}

}  // namespace foveal::plan
