#include "plan/attend.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "plan/cache_parameters.hpp"
#include "plan/geometry.hpp"
#include "plan/joins.hpp"
#include "plan/slices.hpp"
#include "plan/stages.hpp"
#include "plan/variants.hpp"
#include "plan/walks.hpp"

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
                        usual.modifies_scores == 0 && usual.cache_format != FORMAT_F32 &&
                        usual.key_walk == WALK_RANGE;
  if (choice.capabilities.vendor != Vendor::nvidia || !is_plain || signature.batch_invariant)
    return;
  constexpr foveal_kernel tall = FOVEAL_KERNEL_PREFILL_MATRIX_TALL;
  Fit result = fit_exactly({tall, signature.tuning.tunables}, signature, choice.capabilities);
  if (!result.kernel || !fills_device_twice(signature, *result.kernel)) return;
  choice.kernels.push_back(
      tuned_or(std::move(*result.kernel), find_row(tuned, tall, signature), signature, choice));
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

// Their last axis is the split, and their elements are whole rows.
// `scratch` moves past them.
Partials place_partials(const Choice& choice, const core::Attend& call, const Stage& stage,
                        core::Scratch& scratch) {
  core::Axes shape = stage.partial_rows;
  shape.back() = stage.splits;
  const auto place = [&](const char* name, std::int64_t row_floats) {
    core::Tensor tensor{.name = name,
                        .access = core::Access::write,
                        .buffer = scratch.buffer,
                        .offset_bytes = scratch.offset_bytes,
                        .dtype = FOVEAL_DTYPE_F32,
                        .shape = shape,
                        .strides = core::dense_strides(shape)};
    for (std::int64_t& stride : tensor.strides) stride *= row_floats;
    const std::int64_t floats = shape[0] * shape[1] * shape[2] * shape[3] * row_floats;
    scratch.offset_bytes += core::round_up<std::int64_t>(floats * core::size_of(tensor.dtype), 16);
    return tensor;
  };
  return {place("partial values", partial_channels(call)),
          place("partial statistics", statistics_floats(choice))};
}

std::uint32_t flags_of(const core::Attend& call) {
  return flag_if(call.causal, IS_CAUSAL) | flag_if(call.query_offset, HAS_QUERY_OFFSET) |
         flag_if(call.query_offsets, HAS_QUERY_OFFSETS) | flag_if(call.lse, HAS_LSE) |
         flag_if(call.sinks, HAS_SINKS) | flag_if(call.gate, HAS_GATE) |
         flag_if(call.mask, HAS_MASK) | flag_if(call.alibi_slopes, HAS_ALIBI) |
         flag_if(call.adds_lowest_mask_value, ADDS_LOWEST_MASK_VALUE);
}

// A stage's kernel and its join get the same block, so that the second finds it in the caches.
PassBuilder<AttendParameters> parameters_of(const Choice& choice, const core::Attend& call,
                                            const Stage& stage) {
  PassBuilder<AttendParameters> builder;
  builder->sizes = {.group_size = divisor_of(to_u32(stage.kernel->group_rows)),
                    .key_splits = divisor_of(to_u32(stage.splits)),
                    .q_heads = to_u32(call.q_heads()),
                    .q_length = to_u32(stage.tokens),
                    .kv_length = to_u32(call.kv_length),
                    .row_tiles = to_u32(stage.row_tiles)};
  builder->options = {.flags = flags_of(call) | stage.flags,
                      .scale = call.scale,
                      .softcap = call.softcap,
                      .window = static_cast<int>(call.window),
                      .query_offset = static_cast<int>(call.query_offset.value_or(0)),
                      .min_split_keys = stage.min_split_keys};
  use_cache_and_batch(builder, call, call.most_entry_queries());
  if (const Kernel* few_rows = choice.find(Role::few_rows))
    builder->batch.short_entry_tokens = to_u32(short_entry_tokens(call, *few_rows));
  use_walk(builder, call, *stage.kernel);
  if (call.batch_invariant && call.tuning.key_splits == 0)
    builder->lists.fixed_share = stage.min_split_keys;
  builder.use(builder->q, call.q);
  builder.use(builder->k, call.cache.k);
  builder.use(builder->v, call.cache.v);
  builder.use(builder->k_scales, call.cache.k_scales);
  builder.use(builder->v_scales, call.cache.v_scales);
  builder.use(builder->destination, call.out);
  builder.use(builder->query_offsets, call.query_offsets);
  builder.use(builder->lse, call.lse);
  builder.use(builder->sinks, call.sinks);
  builder.use(builder->gate, call.gate);
  builder.use(builder->mask, call.mask);
  builder.use(builder->alibi_slopes, call.alibi_slopes);
  return builder;
}

Pass pass_with_partials(PassBuilder<AttendParameters> builder, Partials partials, Role role,
                        const Grid& grid) {
  partials.values.access = partials.statistics.access =
      role == Role::join_splits ? core::Access::read : core::Access::write;
  builder.use(builder->partial_values, partials.values);
  builder.use(builder->partial_statistics, partials.statistics);
  return builder.pass(role, grid);
}

struct StagePasses {
  Pass main;
  std::optional<Pass> join;
};

StagePasses passes_of(const Choice& choice, const core::Attend& call, const Stage& stage,
                      core::Scratch& scratch) {
  core::require(stage.tokens * stage.kernel->group_rows <= core::max_rows,
                "{} queries with an index list each are too many for one call", stage.tokens);
  const std::int64_t grid_height = stage.row_tiles * stage.splits;
  core::require(grid_height <= core::max_rows, "{} key splits are too many for {} queries",
                stage.splits, call.batch.tokens);
  const Grid grid{to_u32(stage.head_groups), to_u32(grid_height), to_u32(stage.entries)};
  PassBuilder<AttendParameters> builder = parameters_of(choice, call, stage);
  if (stage.splits == 1) return {builder.pass(stage.kernel->role, grid)};

  const Partials partials = place_partials(choice, call, stage, scratch);
  if (const std::optional<std::uint32_t> lane_bits = own_join_lane_bits(choice, call, stage)) {
    builder->options.flags |= JOINS_OWN_SPLITS;
    builder->options.join_lane_bits = *lane_bits;
    Pass pass = pass_with_partials(builder, partials, stage.kernel->role, grid);
    pass.counters = to_u32(stage.tiles());
    return {std::move(pass)};
  }
  const JoinPass join = join_pass(choice, call, stage);
  builder->options.join_lane_bits = join.lane_bits;
  return {pass_with_partials(builder, partials, stage.kernel->role, grid),
          pass_with_partials(builder, partials, Role::join_splits, join.grid)};
}

double workgroup_flops(const core::Attend& call, const Stage& stage) {
  return 2.0 * stage.kernel->pipeline.constants.tile_rows *
         static_cast<double>((stage.split_keys + 1) * (call.head_dim() + call.value_dim()));
}

}  // namespace

Choice choose_for(const core::Attend& signature, const Capabilities& capabilities,
                  std::span<const TunedRow> tuned) {
  Choice choice{.capabilities = capabilities};
  if (signature.tuning.kernel != FOVEAL_KERNEL_AUTO) {
    add_forced(signature, choice);
  } else if (signature.indices) {
    add_fastest(role_for_lists(signature), signature, tuned, choice);
  } else {
    add_fastest(Role::few_rows, signature, tuned, choice);
    if (signature.batch.tokens > short_entry_tokens(signature, choice.kernels.front())) {
      add_fastest(Role::many_rows, signature, tuned, choice);
      add_tall_if_faster(signature, tuned, choice);
    }
  }

  const std::int64_t partial_rows = most_partial_rows(choice, signature);
  if (partial_rows == 0) return choice;
  constexpr std::int64_t alignment_floats = 4;  // Of a second stage's part.
  choice.scratch_bytes =
      sizeof(float) * static_cast<std::uint64_t>(
                          partial_rows * (partial_channels(signature) + statistics_floats(choice)) +
                          alignment_floats);
  Constants constants =
      with_ending(join_splits_geometry(to_u32(signature.value_dim()), capabilities), signature,
                  capabilities.api);
  constants.is_ragged = to_flag(is_ragged(signature));
  choice.kernels.push_back(
      {.role = Role::join_splits,
       .name = "join_splits",
       .reason = "the rows alone would not fill the device, so the keys are split",
       .pipeline = {.shader = Shader::join_splits, .constants = constants}});
  return choice;
}

std::vector<Pass> schedule_for(const Choice& choice, const core::Attend& call,
                               const core::Scratch& scratch) {
  if (call.out.is_empty() || call.batch.size == 0) return {};
  core::Scratch free_scratch = scratch;
  std::vector<Pass> passes;
  std::vector<Pass> joins;  // Last, so that one barrier serves all stages.
  for (const Stage& stage : stages_of(choice, call)) {
    auto [main, join] = passes_of(choice, call, stage, free_scratch);
    main.key_splits = to_u32(stage.splits);
    add_sliced_dispatches(main, *stage.kernel, workgroup_flops(call, stage), choice.capabilities,
                          passes);
    if (join) joins.push_back(std::move(*join));
  }
  const std::uint32_t most = choice.capabilities.max_grid_size;
  for (const Pass& join : joins) add_dispatches(join, {most, most, most}, passes);
  return passes;
}

}  // namespace foveal::plan
