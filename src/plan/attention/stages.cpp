#include "plan/attention/stages.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "plan/attention/balance.hpp"
#include "plan/attention/key_patterns.hpp"
#include "plan/attention/reductions.hpp"
#include "plan/kernels/geometry.hpp"

namespace foveal::plan {
namespace {

using core::divide_up;

// Without it a large batch, which needs no splits but cannot be let off them, would pay dearly.
constexpr std::uint32_t invariant_min_split_keys = 512;

std::int64_t tile_rows(const Kernel& kernel) { return kernel.pipeline.constants.tile_rows; }

std::int64_t tiles_for(std::int64_t tokens, const Kernel& kernel) {
  return divide_up(tokens * kernel.group_rows, tile_rows(kernel));
}

bool has_only_short_sequences(const Stage& stage) {
  return (stage.flags & SKIPS_LONG_SEQUENCES) != 0;
}

// With no splits yet.
Stage whole_stage(const Kernel& kernel, const core::Attend& attend, std::uint32_t skips) {
  const core::Batch& batch = attend.batch;
  Stage stage{
      .kernel = &kernel,
      .flags = skips,
      .grid = {.head_groups = attend.q_heads() / kernel.group_heads, .sequences = batch.size},
      .tokens = batch.tokens,
      .min_split_keys = kernel.min_split_keys};
  if (skips == SKIPS_LONG_SEQUENCES)
    stage.tokens = std::min(stage.tokens, short_sequence_tokens(attend, kernel));
  stage.grid.row_tiles = tiles_for(stage.tokens, kernel);
  if (batch.is_packed() && skips != SKIPS_LONG_SEQUENCES) {
    // A sequence starts a tile of its own, which costs at most one more.
    stage.flags |= HAS_PACKED_GRID;
    stage.grid.row_tiles = batch.tokens * kernel.group_rows / tile_rows(kernel) + batch.size;
    stage.grid.sequences = 1;
  }
  stage.partial_rows = {stage.grid.sequences, attend.q_heads(), stage.tokens, 1};
  if (batch.is_packed() && batch.tokens <= stage.grid.sequences * stage.tokens) {
    stage.flags |= HAS_PACKED_PARTIALS;
    stage.partial_rows = {1, attend.q_heads(), batch.tokens, 1};
  }
  if (attend.batch_invariant)
    stage.min_split_keys =
        core::round_up(invariant_min_split_keys, kernel.pipeline.constants.tile_keys);
  if (attend.tuning.key_splits != 0) stage.min_split_keys = 1;
  return stage;
}

// Of a packed batch, the average.
std::int64_t sequence_tokens(const core::Batch& batch) {
  return batch.is_packed() ? batch.tokens / std::max<std::int64_t>(batch.size, 1) : batch.tokens;
}

std::int64_t usual_tiles(const core::Attend& attend, const Kernel& kernel) {
  return attend.batch.size * (attend.q_heads() / kernel.group_heads) *
         tiles_for(sequence_tokens(attend.batch), kernel);
}

// With fewer tiles, the cores that end early idle for longer than the tall ones save.
bool fills_device_twice(const core::Attend& attend, const Kernel& most_rows) {
  return usual_tiles(attend, most_rows) >= 2 * std::int64_t{most_rows.resident_workgroups};
}

// The kernel reads whole matrices of V, which have to end within a staged row.
bool finds_values_in_keys(const Kernel& kernel, const core::Cache& cache) {
  const Constants& constants = kernel.pipeline.constants;
  const std::int64_t spare_channels = std::int64_t{constants.head_blocks - constants.value_blocks} *
                                      constants.channel_slices * constants.matrix_columns;
  const std::optional<std::int64_t> start = cache.start_of_values_in_keys();
  return start && *start % chunk_channels == 0 && *start <= spare_channels;
}

// Null if the signature has no long sequences, or a forced kernel is of another role.
const Kernel* many_rows_kernel(const Choice& choice, const core::Attend& call) {
  const Kernel* shared = choice.find(Role::values_in_keys);
  return shared != nullptr && finds_values_in_keys(*shared, call.cache)
             ? shared
             : choice.find(Role::many_rows);
}

// The same, or the one with tall tiles. This is for tiles of unequal lengths.
const Kernel* prefill_kernel(const Choice& choice, const core::Attend& call) {
  const Kernel* many_rows = many_rows_kernel(choice, call);
  const Kernel* most_rows = choice.find(Role::most_rows);
  if (many_rows == nullptr || most_rows == nullptr || !fills_device_twice(call, *most_rows))
    return many_rows;
  const auto padded_rows = [&](const Kernel& kernel) {
    return tiles_for(sequence_tokens(call.batch), kernel) * tile_rows(kernel);
  };
  // Tall tiles gain about an eighth, which their padding must not use up.
  return 7 * padded_rows(*most_rows) <= 8 * padded_rows(*many_rows) ? most_rows : many_rows;
}

std::vector<Stage> whole_stages(const Choice& choice, const core::Attend& attend,
                                const Kernel* many_rows) {
  const Kernel* few_rows = choice.find(Role::few_rows);
  if (few_rows == nullptr || attend.tuning.kernel != FOVEAL_KERNEL_AUTO)
    return {whole_stage(many_rows != nullptr ? *many_rows : choice.kernels.front(), attend, 0)};
  if (many_rows == nullptr) many_rows = few_rows;  // Index lists have one kernel for any length.
  const bool all_are_short = attend.batch.tokens <= short_sequence_tokens(attend, *few_rows);
  if (!is_ragged(attend)) return {whole_stage(all_are_short ? *few_rows : *many_rows, attend, 0)};
  const Stage short_sequences = whole_stage(*few_rows, attend, SKIPS_LONG_SEQUENCES);
  if (all_are_short) return {short_sequences};
  return {whole_stage(*many_rows, attend, SKIPS_SHORT_SEQUENCES), short_sequences};
}

// The splits with which `tiles` row tiles for each group of heads fill the device once.
std::int64_t filling_splits(const Stage& stage, std::int64_t tiles) {
  return std::clamp<std::int64_t>(
      stage.kernel->resident_workgroups / (stage.grid.head_groups * tiles), 1,
      core::max_key_splits);
}

// A short sequence is split as if it were alone, and as if its cache had no end. Splits past the
// end are empty and change no bit, so they are left out, though never so many that the reduction
// goes too.
void split_invariantly(Stage& stage, std::int64_t keys) {
  if (stage.kernel->role != Role::few_rows || (stage.flags & SKIPS_SHORT_SEQUENCES) != 0) return;
  stage.reduced_splits = filling_splits(stage, tiles_for(1, *stage.kernel));
  stage.splits =
      std::min(stage.reduced_splits, std::max<std::int64_t>(stage.worthwhile_splits(keys), 2));
}

// Of the tiles in the grid, those that a call with no empty sequence usually keeps busy.
std::int64_t busy_tiles(const Stage& stage) {
  return stage.grid.sequences * tiles_for(stage.usual_tokens(), *stage.kernel);
}

void split_keys(Stage& stage, const core::Attend& attend, std::int64_t keys, bool may_split) {
  if (attend.tuning.key_splits != 0) {
    stage.splits = stage.reduced_splits = attend.tuning.key_splits;
  } else if (attend.batch_invariant) {
    split_invariantly(stage, keys);
  } else if (may_split) {
    const std::int64_t filling =
        without_stragglers(filling_splits(stage, busy_tiles(stage)), stage.kernel->pipeline);
    stage.splits = stage.reduced_splits = std::min(filling, stage.worthwhile_splits(keys));
  }
  // Splits that are there anyway, in a grid made for a longer cache, are better used than idle.
  if (!attend.batch_invariant) stage.min_split_keys = 1;
  stage.split_keys = divide_up(keys, stage.splits);
}

std::int64_t most_partial_rows(Stage stage, const core::Attend& signature) {
  const std::int64_t rows = stage.partial_rows[0] * stage.partial_rows[1] * stage.partial_rows[2];
  const std::int64_t keys = most_places(signature, signature.cache.capacity(), core::max_length);
  if (signature.tuning.key_splits != 0 || signature.batch_invariant) {
    split_keys(stage, signature, keys, true);
    return stage.splits > 1 ? rows * stage.splits : 0;
  }
  // A smaller call splits more, but only as far as it takes to fill the device.
  const std::int64_t splits = std::min(filling_splits(stage, 1), stage.worthwhile_splits(keys));
  std::int64_t rows_per_busy_tile = stage.tokens * stage.kernel->group_rows;
  if (!has_only_short_sequences(stage))
    rows_per_busy_tile = std::min(rows_per_busy_tile, tile_rows(*stage.kernel));
  return splits > 1
             ? std::min(rows * splits, stage.kernel->resident_workgroups * rows_per_busy_tile)
             : 0;
}

// Sparse patterns and ragged batches have tiles whose lengths only the device knows.
bool may_be_balanced(const core::Attend& attend, const Kernel& kernel) {
  return kernel.role != Role::few_rows && !is_ragged(attend) && !attend.blocks && !attend.indices &&
         attend.tuning.key_splits == 0;
}

// The keys of an average tile, if all have about as many. Otherwise the longest start first, and
// the short ones fill the gaps. A mask or key_ranges is taken to be causal, as most are.
std::optional<std::int64_t> even_tile_keys(const core::Attend& call) {
  core::Window window = call.window;
  if (call.mask || call.key_ranges) window.right = 0;
  const std::int64_t queries = call.batch.tokens;
  const std::int64_t first = call.query_offset.value_or(call.kv_length - queries);
  const auto [fewest, most] =
      std::minmax({window.keys(call.kv_length, first).size(),
                   window.keys(call.kv_length, first + queries - 1).size()});
  return 4 * fewest >= 3 * most ? std::optional((fewest + most) / 2) : std::nullopt;
}

std::int64_t most_keys_of(const core::Attend& call, const Stage& stage) {
  return most_places(call, std::min(call.kv_length, call.cache.capacity()), stage.tokens);
}

std::vector<Stage> balanced_stages(const Choice& choice, const core::Attend& call,
                                   std::int64_t tile_keys) {
  Balance best;
  for (const Kernel* kernel : {many_rows_kernel(choice, call), choice.find(Role::most_rows)}) {
    if (kernel == nullptr) continue;
    Stage whole = whole_stage(*kernel, call, 0);
    const std::int64_t most_splits = whole.worthwhile_splits(most_keys_of(call, whole));
    split_keys(whole, call, most_keys_of(call, whole), true);
    Balance next = balance(whole, tile_keys, most_splits);
    if (best.stages.empty() || next.time < best.time) best = std::move(next);
  }
  return best.stages;
}

}  // namespace

std::int64_t Stage::covered_tokens() const {
  return std::min(tokens, grid.row_tiles * tile_rows(*kernel) / kernel->group_rows);
}

std::int64_t Stage::usual_tokens() const { return has_only_short_sequences(*this) ? 1 : tokens; }

std::int64_t Stage::worthwhile_splits(std::int64_t keys) const {
  const std::int64_t least_share =
      core::round_up(min_split_keys, kernel->pipeline.constants.tile_keys);
  return std::clamp<std::int64_t>(divide_up(keys, least_share), 1, core::max_key_splits);
}

// The few-row kernel reads the keys once for each tile of rows. A second read mostly hits the
// cache. Only that kernel splits the keys of an invariant batch, so it gets every decode step.
std::int64_t short_sequence_tokens(const core::Attend& attend, const Kernel& few_rows) {
  const std::int64_t tokens = 2 * tile_rows(few_rows) / few_rows.group_rows;
  // Even where its tiles are low, a prefill tile would be mostly padding for so few heads.
  constexpr std::int64_t few_heads = 16;
  return is_ragged(attend) || few_rows.group_rows <= few_heads ? std::max<std::int64_t>(tokens, 1)
                                                               : tokens;
}

// Fewer tiles can still fill the device with their splits, if each gets many keys.
bool may_need_tall_tiles(const core::Attend& signature, const Kernel& most_rows) {
  constexpr std::int64_t long_loop_keys = 1024;
  const std::int64_t keys = std::min(signature.kv_length, signature.cache.capacity());
  return fills_device_twice(signature, most_rows) ||
         (may_be_balanced(signature, most_rows) &&
          signature.batch.tokens * most_rows.group_rows >= tile_rows(most_rows) &&
          usual_tiles(signature, most_rows) * keys >=
              long_loop_keys * most_rows.resident_workgroups);
}

std::vector<Stage> stages_of(const Choice& choice, const core::Attend& call) {
  std::vector<Stage> stages = whole_stages(choice, call, prefill_kernel(choice, call));
  if (may_be_balanced(call, *stages.front().kernel)) {
    if (const std::optional<std::int64_t> keys = even_tile_keys(call))
      return balanced_stages(choice, call, *keys);
  }
  for (Stage& stage : stages) {
    const std::int64_t keys = most_keys_of(call, stage);
    const bool is_idle =
        (stage.flags & SKIPS_SHORT_SEQUENCES) != 0 &&
        call.batch.tokens - call.batch.size < short_sequence_tokens(call, *stages.back().kernel);
    // Tall tiles were picked for filling the device.
    const bool has_tall_tiles =
        stage.kernel->role == Role::most_rows && call.tuning.kernel == FOVEAL_KERNEL_AUTO;
    split_keys(stage, call, keys, !is_idle && !has_tall_tiles);
  }
  return stages;
}

std::int64_t most_partial_rows(const Choice& choice, const core::Attend& signature) {
  if (signature.batch.size == 0 || signature.batch.tokens == 0) return 0;
  std::int64_t rows = 0;
  const auto make_room_for = [&](const Kernel* many_rows) {
    std::int64_t of_stages = 0;
    for (const Stage& stage : whole_stages(choice, signature, many_rows))
      of_stages += most_partial_rows(stage, signature);
    rows = std::max(rows, of_stages);
  };
  make_room_for(choice.find(Role::many_rows));
  if (const Kernel* shared = choice.find(Role::values_in_keys)) make_room_for(shared);
  for (const Kernel& kernel : choice.kernels) {
    if (!may_be_balanced(signature, kernel)) continue;
    const Stage stage = whole_stage(kernel, signature, 0);
    const std::int64_t splits = stage.worthwhile_splits(signature.cache.capacity());
    const std::int64_t all_rows = signature.batch.size * signature.q_heads() * stage.tokens;
    if (splits > 1) rows = std::max(rows, std::min(all_rows * splits, most_balanced_rows(kernel)));
  }
  // A shorter call may go to the few-row kernel alone.
  const Kernel* few_rows = choice.find(Role::few_rows);
  if (few_rows == nullptr || is_ragged(signature)) return rows;
  return std::max(rows, most_partial_rows(whole_stage(*few_rows, signature, 0), signature));
}

}  // namespace foveal::plan
