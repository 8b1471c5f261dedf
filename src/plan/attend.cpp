#include "plan/attend.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "core/error.hpp"
#include "plan/geometry.hpp"
#include "plan/pass_builder.hpp"
#include "plan/variants.hpp"

namespace foveal::plan {
namespace {

using core::divide_up;

// The rows of one KV head of one batch entry.
std::int64_t head_rows(const core::Attend& attend) {
  return attend.q_length() * attend.group_size();
}

// The few-row kernel reads the keys once for each tile of rows. A second read mostly hits the
// cache.
bool has_few_rows(const core::Attend& attend, const Kernel& few_rows) {
  return head_rows(attend) <= 2 * std::int64_t{few_rows.pipeline.constants.tile_rows};
}

void add_fastest(Role role, const core::Attend& signature, Choice& choice) {
  for (const Variant& variant : variants()) {
    if (variant.role != role) continue;
    Fit result = fit(variant, signature, choice.capabilities);
    if (result.kernel) {
      choice.kernels.push_back(std::move(*result.kernel));
      return;
    }
    choice.passed_over.push_back(core::format("{}: {}", variant.name, result.obstacle));
  }
  core::fail(FOVEAL_ERROR_UNSUPPORTED, "no kernel fits the device: {}",
             core::join(choice.passed_over, "; "));
}

void add_forced(const core::Attend& signature, Choice& choice) {
  const Variant& variant =
      *std::ranges::find(variants(), signature.tuning.kernel, &Variant::kernel);
  Fit result = fit(variant, signature, choice.capabilities);
  if (!result.kernel) {
    core::fail(FOVEAL_ERROR_UNSUPPORTED, "{} cannot run: {}", variant.name, result.obstacle);
  }
  result.kernel->reason += " (forced)";
  choice.kernels.push_back(std::move(*result.kernel));
}

const Kernel& kernel_for(const Choice& choice, const core::Attend& call) {
  const Kernel* few_rows = choice.find(Role::few_rows);
  const Kernel* many_rows = choice.find(Role::many_rows);
  return few_rows != nullptr && (many_rows == nullptr || has_few_rows(call, *few_rows))
             ? *few_rows
             : *many_rows;
}

std::int64_t row_tiles(const Kernel& kernel, const core::Attend& call) {
  return divide_up<std::int64_t>(head_rows(call), kernel.pipeline.constants.tile_rows);
}

// The most splits that `keys` keys are worth.
std::int64_t worthwhile_splits(const Kernel& kernel, std::int64_t keys) {
  const std::int64_t least_share =
      core::round_up(kernel.min_split_keys, kernel.pipeline.constants.tile_keys);
  return std::clamp<std::int64_t>(divide_up(keys, least_share), 1, core::max_key_splits);
}

// Keys are split only as far as it takes to fill the device once.
std::int64_t key_splits(const Kernel& kernel, const core::Attend& call) {
  if (call.tuning.key_splits != 0) return call.tuning.key_splits;
  const std::int64_t workgroups = call.batch() * call.kv_heads() * row_tiles(kernel, call);
  const std::int64_t keys = call.window != 0
                                ? std::min(call.kv_length(), call.window + call.q_length() - 1)
                                : call.kv_length();
  return std::clamp<std::int64_t>(kernel.resident_workgroups / workgroups, 1,
                                  worthwhile_splits(kernel, keys));
}

// The most rows x splits of any call that the signature covers, counting only calls that split.
std::int64_t most_partial_rows(const Kernel& kernel, const core::Attend& signature) {
  const std::int64_t rows = signature.batch() * signature.q_heads() * signature.q_length();
  const std::int64_t forced = signature.tuning.key_splits;
  const std::int64_t splits = forced != 0
                                  ? forced
                                  : std::min(kernel.resident_workgroups / signature.kv_heads(),
                                             worthwhile_splits(kernel, signature.kv_length()));
  if (splits <= 1) return 0;
  const std::int64_t tile_rows =
      std::min<std::int64_t>(kernel.pipeline.constants.tile_rows, head_rows(signature));
  return forced != 0 ? rows * splits
                     : std::min(rows * splits, kernel.resident_workgroups * tile_rows);
}

// What the splits leave in scratch for each row: f32 values in whole chunks, a maximum and a sum.
std::int64_t partial_channels(const core::Attend& attend) {
  return core::round_up<std::int64_t>(attend.value_dim(), 8);
}
constexpr std::int64_t statistics_floats = 2;

struct Partials {
  core::Tensor values, statistics;
};

// Their last axis is the split, and their elements are whole rows.
Partials place_partials(const core::Attend& call, std::int64_t splits,
                        const core::Scratch& scratch) {
  const core::Axes shape{call.batch(), call.q_heads(), call.q_length(), splits};
  std::int64_t offset_bytes = scratch.offset_bytes;
  const auto place = [&](const char* name, std::int64_t row_floats) {
    core::Tensor tensor{.name = name,
                        .access = core::Access::write,
                        .buffer = scratch.buffer,
                        .offset_bytes = offset_bytes,
                        .dtype = FOVEAL_DTYPE_F32,
                        .shape = shape,
                        .strides = core::dense_strides(shape)};
    for (std::int64_t& stride : tensor.strides) stride *= row_floats;
    offset_bytes +=
        shape[0] * shape[1] * shape[2] * shape[3] * row_floats * core::size_of(tensor.dtype);
    return tensor;
  };
  return {place("partial values", partial_channels(call)),
          place("partial statistics", statistics_floats)};
}

std::uint32_t flags_of(const core::Attend& call) {
  const auto flag = [](const auto& option, std::uint32_t bit) { return option ? bit : 0; };
  return flag(call.causal, IS_CAUSAL) | flag(call.query_offset, HAS_QUERY_OFFSET) |
         flag(call.query_offsets, HAS_QUERY_OFFSETS) | flag(call.kv_lengths, HAS_KV_LENGTHS) |
         flag(call.q_lengths, HAS_Q_LENGTHS) | flag(call.lse, HAS_LSE) |
         flag(call.sinks, HAS_SINKS) | flag(call.gate, HAS_GATE) | flag(call.mask, HAS_MASK) |
         flag(call.alibi_slopes, HAS_ALIBI) | flag(call.status, HAS_STATUS);
}

// The rows that a workgroup of join_splits would take if no threads shared one.
std::uint32_t join_row_slots(const Kernel& join, const core::Attend& call) {
  return join.pipeline.constants.workgroup_threads / to_u32(partial_channels(call) / 8);
}

std::uint32_t join_lane_bits(std::uint32_t row_slots, std::int64_t splits) {
  // Each lane fetches this many splits at once, so more lanes than that gain no time.
  constexpr std::uint32_t splits_per_lane = 4;
  const std::uint32_t lanes = std::min(std::bit_floor(row_slots),
                                       std::bit_ceil(divide_up(to_u32(splits), splits_per_lane)));
  return static_cast<std::uint32_t>(std::countr_zero(lanes));
}

// Both kernels of a call get the same block, so that the second finds it in the caches.
PassBuilder<AttendParameters> parameters_of(const core::Attend& call, const Kernel& kernel,
                                            std::int64_t splits) {
  PassBuilder<AttendParameters> builder;
  builder->sizes = {.group_size = divisor_of(to_u32(call.group_size())),
                    .key_splits = divisor_of(to_u32(splits)),
                    .q_heads = to_u32(call.q_heads()),
                    .q_length = to_u32(call.q_length()),
                    .kv_length = to_u32(call.kv_length()),
                    .row_tiles = to_u32(row_tiles(kernel, call))};
  builder->options = {.flags = flags_of(call),
                      .scale = call.scale,
                      .softcap = call.softcap,
                      .window = static_cast<int>(call.window),
                      .query_offset = static_cast<int>(call.query_offset.value_or(0)),
                      .min_split_keys = call.tuning.key_splits != 0 ? 1 : kernel.min_split_keys};
  builder.use(builder->q, call.q);
  builder.use(builder->k, call.k);
  builder.use(builder->v, call.v);
  builder.use(builder->destination, call.out);
  builder.use(builder->kv_lengths, call.kv_lengths);
  builder.use(builder->q_lengths, call.q_lengths);
  builder.use(builder->query_offsets, call.query_offsets);
  builder.use(builder->lse, call.lse);
  builder.use(builder->sinks, call.sinks);
  builder.use(builder->gate, call.gate);
  builder.use(builder->mask, call.mask);
  builder.use(builder->alibi_slopes, call.alibi_slopes);
  builder.use(builder->status, call.status);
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

}  // namespace

Choice choose_for(const core::Attend& signature, const Capabilities& capabilities) {
  Choice choice{.capabilities = capabilities};
  if (signature.tuning.kernel != FOVEAL_KERNEL_AUTO) {
    add_forced(signature, choice);
  } else {
    add_fastest(Role::few_rows, signature, choice);
    if (!has_few_rows(signature, choice.kernels.front()))
      add_fastest(Role::many_rows, signature, choice);
  }

  std::int64_t partial_rows = 0;
  for (const Kernel& kernel : choice.kernels)
    partial_rows = std::max(partial_rows, most_partial_rows(kernel, signature));
  if (partial_rows == 0) return choice;
  choice.scratch_bytes =
      sizeof(float) *
      static_cast<std::uint64_t>(partial_rows * (partial_channels(signature) + statistics_floats));
  choice.kernels.push_back(
      {.role = Role::join_splits,
       .name = "join_splits",
       .reason = "the rows alone would not fill the device, so the keys are split",
       .pipeline = {
           .shader = Shader::join_splits,
           .constants = join_splits_geometry(to_u32(signature.value_dim()), capabilities)}});
  return choice;
}

std::vector<Pass> schedule_for(const Choice& choice, const core::Attend& call,
                               const core::Scratch& scratch) {
  if (call.out.is_empty()) return {};
  const Kernel& kernel = kernel_for(choice, call);
  const std::int64_t splits = key_splits(kernel, call);
  const std::int64_t grid_height = row_tiles(kernel, call) * splits;
  core::require(grid_height <= core::max_rows, "{} key splits are too many for {} queries", splits,
                call.q_length());
  const Grid grid{to_u32(call.kv_heads()), to_u32(grid_height), to_u32(call.batch())};
  PassBuilder<AttendParameters> builder = parameters_of(call, kernel, splits);

  std::vector<Pass> passes;
  const auto add = [&](const Pass& pass) {
    const std::uint32_t most = choice.capabilities.max_grid_size;
    add_dispatches(pass, {most, most, most}, passes);
  };
  if (splits == 1) {
    add(builder.pass(kernel.role, grid));
  } else {
    const std::uint32_t row_slots = join_row_slots(*choice.find(Role::join_splits), call);
    builder->options.join_lane_bits = join_lane_bits(row_slots, splits);
    const std::uint32_t head_runs =
        divide_up(to_u32(call.q_heads()), row_slots >> builder->options.join_lane_bits);
    const Partials partials = place_partials(call, splits, scratch);
    add(pass_with_partials(builder, partials, kernel.role, grid));
    add(pass_with_partials(builder, partials, Role::join_splits,
                           {head_runs, to_u32(call.q_length()), to_u32(call.batch())}));
  }
  passes.front().key_splits = to_u32(splits);
  return passes;
}

}  // namespace foveal::plan
