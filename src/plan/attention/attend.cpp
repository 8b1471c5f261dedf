#include "plan/attention/attend.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "plan/attention/attend_parameters.hpp"
#include "plan/attention/key_patterns.hpp"
#include "plan/attention/masks.hpp"
#include "plan/attention/reductions.hpp"
#include "plan/attention/stages.hpp"
#include "plan/kernels/geometry.hpp"
#include "plan/kernels/variants.hpp"
#include "plan/slices.hpp"

namespace foveal::plan {
namespace {

Kernel tuned_or(Kernel by_table, const TunedRow* row, const core::Attend& signature,
                Choice& choice) {
  if (row == nullptr) return by_table;
  Fit result = fit_exactly(row->setting, signature, choice.capabilities);
  if (!result.kernel) {
    choice.passed_over.push_back(
        core::format("{} as tuned: {}", name_of(row->setting.kernel), result.obstacle));
    return by_table;
  }
  const std::string replaced =
      result.kernel->name != by_table.name ? core::format(", in place of {}", by_table.name) : "";
  result.kernel->reason += core::format(" (tuned{}: {})", replaced, row->setting.tunables);
  result.kernel->is_tuned = true;
  return std::move(*result.kernel);
}

void add_fastest(Role role, const core::Attend& signature, std::span<const TunedRow> tuned,
                 Choice& choice) {
  for (const Variant& variant : variants(choice.capabilities.api)) {
    if (variant.role != role) continue;
    Fit result = fit(variant, signature, choice.capabilities);
    if (result.kernel) {
      const TunedRow* row = find_row(tuned, variant.kernel, signature);
      choice.kernels.push_back(tuned_or(std::move(*result.kernel), row, signature, choice));
      return;
    }
    choice.passed_over.push_back(core::format("{}: {}", variant.name, result.obstacle));
  }
  core::fail(FOVEAL_ERROR_UNSUPPORTED, "no kernel fits the device: {}",
             core::join(choice.passed_over, "; "));
}

// Tall tiles take every register of an NVIDIA core, and are slower where anything more needs one.
// Their keys come in other steps, so an invariant call could not change over to them.
void add_tall_if_faster(const core::Attend& signature, std::span<const TunedRow> tuned,
                        Choice& choice) {
  const Constants& usual = choice.kernels.back().pipeline.constants;
  const bool is_plain = usual.k_vectorized != 0 && usual.v_vectorized != 0 &&
                        usual.modifies_scores == 0 &&
                        !signature.cache.has_dtype(FOVEAL_DTYPE_F32) &&
                        (usual.key_pattern == PATTERN_RANGE || usual.key_pattern == PATTERN_MASK);
  if (choice.capabilities.vendor != Vendor::nvidia || !is_plain || signature.batch_invariant)
    return;
  constexpr foveal_kernel tall = FOVEAL_KERNEL_PREFILL_MATRIX_TALL;
  Fit result = fit_exactly({tall, signature.tuning.tunables}, signature, choice.capabilities);
  if (!result.kernel || !may_need_tall_tiles(signature, *result.kernel)) return;
  choice.kernels.push_back(
      tuned_or(std::move(*result.kernel), find_row(tuned, tall, signature), signature, choice));
}

// In latent attention all heads share one wide row, of which V is a part. Only a call's own tensors
// show that, so the kernel comes on top of the usual one.
void add_values_in_keys_if_likely(const core::Attend& signature, Choice& choice) {
  constexpr std::int64_t least_value_dim = 256;
  const Kernel* usual = choice.find(Role::many_rows);
  if (usual == nullptr || choice.capabilities.api != Api::vulkan) return;
  const Constants& constants = usual->pipeline.constants;
  const bool is_latent = signature.cache.heads() == 1 && signature.value_dim() >= least_value_dim &&
                         signature.value_dim() <= signature.head_dim();
  if (!is_latent || usual->pipeline.shader != Shader::prefill_matrix ||
      constants.has_quantized_cache() || constants.k_format != constants.v_format ||
      constants.k_vectorized == 0 || constants.v_vectorized == 0)
    return;
  Variant variant = *std::ranges::find(variants(Api::vulkan), usual->name, &Variant::name);
  variant.role = Role::values_in_keys;
  Fit result = fit(variant, signature, choice.capabilities);
  if (!result.kernel) return;
  result.kernel->reason += "; V is read from the staged K";
  choice.kernels.push_back(std::move(*result.kernel));
}

void add_forced(const core::Attend& signature, Choice& choice) {
  const Variant& variant = variant_of(signature.tuning.kernel, choice.capabilities.api);
  Fit result = fit(variant, signature, choice.capabilities);
  if (!result.kernel) {
    core::fail(FOVEAL_ERROR_UNSUPPORTED, "{} cannot run: {}", variant.name, result.obstacle);
  }
  result.kernel->reason += " (forced)";
  choice.kernels.push_back(std::move(*result.kernel));
}

// A split's maximum and sum. A WGSL binding has one type, so there they take a whole vector.
std::int64_t statistics_floats(const Choice& choice) {
  return choice.capabilities.api == Api::webgpu ? 4 : 2;
}

struct Partials {
  core::Tensor values, statistics;
};

// Their last axis is the split, and their elements are whole rows. `scratch` moves past them.
Partials place_partials(const Choice& choice, const core::Attend& call, const Stage& stage,
                        core::Scratch& scratch) {
  core::Axes shape = stage.partial_rows;
  shape.back() = stage.splits;
  return {
      take_from_scratch(scratch, "partial values", FOVEAL_DTYPE_F32, shape, partial_channels(call)),
      take_from_scratch(scratch, "partial statistics", FOVEAL_DTYPE_F32, shape,
                        statistics_floats(choice))};
}

// A stage's kernel and its reduction get the same block, so that the second finds it in the caches.
PassBuilder<AttendParameters> stage_parameters(const Choice& choice, const core::Attend& call,
                                               const Stage& stage) {
  PassBuilder<AttendParameters> builder = parameters_of(call);
  // Row tiles are counted from the last, so the skipped ones lie past the end of the grid.
  builder->origin = {.x = to_u32(stage.skipped.head_groups), .z = to_u32(stage.skipped.sequences)};
  builder->sizes = {.group_size = divisor_of(to_u32(stage.kernel->group_rows)),
                    .key_splits = divisor_of(to_u32(stage.splits)),
                    .q_heads = to_u32(stage.heads()),
                    .q_length = to_u32(stage.tokens),
                    .kv_length = to_u32(call.kv_length),
                    .row_tiles = to_u32(stage.skipped.row_tiles + stage.grid.row_tiles)};
  builder->options.flags |= stage.flags;
  builder->options.min_split_keys = stage.min_split_keys;
  if (const Kernel* few_rows = choice.find(Role::few_rows))
    builder->batch.short_sequence_tokens = to_u32(short_sequence_tokens(call, *few_rows));
  use_key_pattern(builder, call, *stage.kernel);
  if (call.batch_invariant && call.tuning.key_splits == 0)
    builder->lists.fixed_share = stage.min_split_keys;
  return builder;
}

Pass pass_with_partials(PassBuilder<AttendParameters> builder, Partials partials, Role role,
                        const Grid& grid) {
  partials.values.access = partials.statistics.access =
      role == Role::reduce_splits ? core::Access::read : core::Access::write;
  builder.use(builder->partial_values, partials.values);
  builder.use(builder->partial_statistics, partials.statistics);
  return builder.pass(role, grid);
}

struct StagePasses {
  Pass main;
  std::optional<Pass> reduction;
};

StagePasses passes_of(const Choice& choice, const core::Attend& call, const Stage& stage,
                      core::Scratch& scratch) {
  core::require(stage.tokens * stage.kernel->group_rows <= core::max_rows,
                "{} queries with an index list each are too many for one call", stage.tokens);
  const std::int64_t grid_height = stage.grid.row_tiles * stage.splits;
  core::require(grid_height <= core::max_rows, "{} key splits are too many for {} queries",
                stage.splits, call.batch.tokens);
  const Grid grid{to_u32(stage.grid.head_groups), to_u32(grid_height),
                  to_u32(stage.grid.sequences)};
  PassBuilder<AttendParameters> builder = stage_parameters(choice, call, stage);
  if (stage.splits == 1) return {builder.pass(stage.kernel->role, grid)};

  const Partials partials = place_partials(choice, call, stage, scratch);
  if (const std::optional<std::uint32_t> lane_bits =
          fused_reduction_lane_bits(choice, call, stage)) {
    builder->options.flags |= REDUCES_OWN_SPLITS;
    builder->options.reduction_lane_bits = *lane_bits;
    Pass pass = pass_with_partials(std::move(builder), partials, stage.kernel->role, grid);
    pass.counters = to_u32(stage.tiles());
    return {std::move(pass)};
  }
  const ReductionPass reduction = reduction_pass(choice, call, stage);
  builder->options.reduction_lane_bits = reduction.lane_bits;
  return {pass_with_partials(builder, partials, stage.kernel->role, grid),
          pass_with_partials(builder, partials, Role::reduce_splits, reduction.grid)};
}

double workgroup_flops(const core::Attend& call, const Stage& stage) {
  return 2.0 * stage.kernel->pipeline.constants.tile_rows *
         static_cast<double>((stage.split_keys + 1) * (call.head_dim() + call.value_dim()));
}

void add_attention_kernels(const core::Attend& signature, std::span<const TunedRow> tuned,
                           Choice& choice) {
  if (signature.tuning.kernel != FOVEAL_KERNEL_AUTO) {
    add_forced(signature, choice);
  } else if (signature.indices) {
    add_fastest(role_for_lists(signature), signature, tuned, choice);
  } else {
    add_fastest(Role::few_rows, signature, tuned, choice);
    if (signature.batch.tokens > short_sequence_tokens(signature, choice.kernels.front())) {
      add_fastest(Role::many_rows, signature, tuned, choice);
      add_tall_if_faster(signature, tuned, choice);
    }
  }
  add_values_in_keys_if_likely(signature, choice);
}

void add_reduction_if_needed(const core::Attend& signature, Choice& choice) {
  const Capabilities& capabilities = choice.capabilities;
  const std::int64_t partial_rows = most_partial_rows(choice, signature);
  if (partial_rows == 0) return;
  constexpr std::int64_t alignment_floats = 4;  // Of a second stage's part.
  choice.scratch_bytes =
      sizeof(float) * static_cast<std::uint64_t>(
                          partial_rows * (partial_channels(signature) + statistics_floats(choice)) +
                          alignment_floats);
  Constants constants =
      with_epilogue(reduce_splits_geometry(to_u32(signature.value_dim()), capabilities), signature,
                    capabilities.api);
  constants.is_ragged = to_flag(is_ragged(signature));
  choice.kernels.push_back({.role = Role::reduce_splits,
                            .name = "reduce_splits",
                            .reason = "the rows alone would leave cores idle, so keys are split",
                            .pipeline = {.shader = Shader::reduce_splits, .constants = constants}});
}

}  // namespace

Choice choose_for(const core::Attend& signature, const Capabilities& capabilities,
                  std::span<const TunedRow> tuned) {
  core::Scratch nowhere;
  const core::Attend listed =
      is_worth_listing(signature) ? with_key_lists(signature, nowhere) : signature;
  Choice choice{.capabilities = capabilities};
  add_attention_kernels(listed, tuned, choice);
  add_reduction_if_needed(listed, choice);
  add_mask_kernels(signature, choice);
  return choice;
}

std::vector<Pass> schedule_for(const Choice& choice, const core::Attend& given,
                               const core::Scratch& scratch) {
  if (given.out.is_empty() || given.batch.size == 0) return {};
  core::Scratch free_scratch = scratch;
  const bool lists_keys =
      !given.indices && choice.kernels.front().pipeline.constants.key_pattern == PATTERN_INDICES;
  core::Attend call = lists_keys ? with_key_lists(given, free_scratch) : given;
  std::vector<Stage> stages = stages_of(choice, call);

  std::vector<Pass> passes;
  if (call.max_visible_keys != 0) add_list_pass(choice, call, lists_keys, passes);
  provide_summary(choice, stages, call, free_scratch, passes);
  std::vector<Pass> reductions;  // Last, so that one barrier serves all stages.
  for (Stage& stage : stages) {
    stage.flags |= flag_if(lists_keys, LISTS_COME_FROM_MASK);
    auto [main, reduction] = passes_of(choice, call, stage, free_scratch);
    main.key_splits = to_u32(stage.splits);
    main.whole_grid[0] = to_u32(call.q_heads() / stage.kernel->group_heads);
    if (!call.batch.is_packed()) main.whole_grid[2] = to_u32(call.batch.size);
    if (reduction) {
      reduction->whole_grid[2] = main.whole_grid[2];
      reductions.push_back(std::move(*reduction));
    }
    add_sliced_dispatches(std::move(main), *stage.kernel, workgroup_flops(call, stage),
                          choice.capabilities, passes);
  }
  const std::uint32_t most = choice.capabilities.max_grid_size;
  for (Pass& reduction : reductions)
    add_dispatches(std::move(reduction), {most, most, most}, passes);
  return passes;
}

}  // namespace foveal::plan
