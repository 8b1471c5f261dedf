#include "plan/stages.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "plan/joins.hpp"
#include "plan/walks.hpp"

namespace foveal::plan {
namespace {

using core::divide_up;

// Without it a large batch, which needs no splits but cannot be let off them, would pay dearly.
constexpr std::uint32_t invariant_min_split_keys = 512;

std::int64_t tile_rows(const Kernel& kernel) { return kernel.pipeline.constants.tile_rows; }

std::int64_t tiles_for(std::int64_t tokens, const Kernel& kernel) {
  return divide_up(tokens * kernel.group_rows, tile_rows(kernel));
}

bool has_only_short_entries(const Stage& stage) { return (stage.flags & SKIPS_LONG_ENTRIES) != 0; }

// With no splits yet.
Stage whole_stage(const Kernel& kernel, const core::Attend& attend, std::uint32_t skips) {
  const core::Batch& batch = attend.batch;
  Stage stage{.kernel = &kernel,
              .flags = skips,
              .head_groups = attend.q_heads() / kernel.group_heads,
              .entries = batch.size,
              .tokens = batch.tokens,
              .min_split_keys = kernel.min_split_keys};
  if (skips == SKIPS_LONG_ENTRIES)
    stage.tokens = std::min(stage.tokens, short_entry_tokens(attend, kernel));
  stage.row_tiles = tiles_for(stage.tokens, kernel);
  if (batch.is_packed() && skips != SKIPS_LONG_ENTRIES) {
    // An entry starts a tile of its own, which costs at most one more.
    stage.flags |= HAS_PACKED_GRID;
    stage.row_tiles = batch.tokens * kernel.group_rows / tile_rows(kernel) + batch.size;
    stage.entries = 1;
  }
  stage.partial_rows = {stage.entries, attend.q_heads(), stage.tokens, 1};
  if (batch.is_packed() && batch.tokens <= stage.entries * stage.tokens) {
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
std::int64_t entry_tokens(const core::Batch& batch) {
  return batch.is_packed() ? batch.tokens / std::max<std::int64_t>(batch.size, 1) : batch.tokens;
}

// Null if the signature has no long entries, or a forced kernel is of another role.
const Kernel* prefill_kernel(const Choice& choice, const core::Attend& call) {
  const Kernel* many_rows = choice.find(Role::many_rows);
  const Kernel* most_rows = choice.find(Role::most_rows);
  if (many_rows == nullptr || most_rows == nullptr || !fills_device_twice(call, *most_rows))
    return many_rows;
  const auto padded_rows = [&](const Kernel& kernel) {
    return tiles_for(entry_tokens(call.batch), kernel) * tile_rows(kernel);
  };
  // Tall tiles gain about an eighth, which their padding must not use up.
  return 7 * padded_rows(*most_rows) <= 8 * padded_rows(*many_rows) ? most_rows : many_rows;
}

std::vector<Stage> whole_stages(const Choice& choice, const core::Attend& attend,
                                const Kernel* many_rows) {
  const Kernel* few_rows = choice.find(Role::few_rows);
  if (few_rows == nullptr || attend.tuning.kernel != FOVEAL_KERNEL_AUTO)
    return {whole_stage(choice.kernels.front(), attend, 0)};
  if (many_rows == nullptr) many_rows = few_rows;  // Index lists have one kernel for any length.
  const bool all_are_short = attend.batch.tokens <= short_entry_tokens(attend, *few_rows);
  if (!is_ragged(attend)) return {whole_stage(all_are_short ? *few_rows : *many_rows, attend, 0)};
  const Stage short_entries = whole_stage(*few_rows, attend, SKIPS_LONG_ENTRIES);
  if (all_are_short) return {short_entries};
  return {whole_stage(*many_rows, attend, SKIPS_SHORT_ENTRIES), short_entries};
}

// The most splits that `keys` keys are worth.
std::int64_t worthwhile_splits(const Stage& stage, std::int64_t keys) {
  const std::int64_t least_share =
      core::round_up(stage.min_split_keys, stage.kernel->pipeline.constants.tile_keys);
  return std::clamp<std::int64_t>(divide_up(keys, least_share), 1, core::max_key_splits);
}

// The splits with which `tiles` row tiles for each group of heads fill the device once.
std::int64_t filling_splits(const Stage& stage, std::int64_t tiles) {
  return std::clamp<std::int64_t>(stage.kernel->resident_workgroups / (stage.head_groups * tiles),
                                  1, core::max_key_splits);
}

// A short entry is split as if it were alone, and as if its cache had no end. Splits past the end
// are empty and change no bit, so they are left out, though never so many that the join goes too.
void split_invariantly(Stage& stage, std::int64_t keys) {
  if (stage.kernel->role != Role::few_rows || (stage.flags & SKIPS_SHORT_ENTRIES) != 0) return;
  stage.joined_splits = filling_splits(stage, tiles_for(1, *stage.kernel));
  stage.splits =
      std::min(stage.joined_splits, std::max<std::int64_t>(worthwhile_splits(stage, keys), 2));
}

// Of the tiles in the grid, those that a call with no empty entry usually keeps busy.
std::int64_t busy_tiles(const Stage& stage) {
  return stage.entries * tiles_for(stage.usual_tokens(), *stage.kernel);
}

void split_keys(Stage& stage, const core::Attend& attend, std::int64_t keys, bool may_split) {
  if (attend.tuning.key_splits != 0) {
    stage.splits = stage.joined_splits = attend.tuning.key_splits;
  } else if (attend.batch_invariant) {
    split_invariantly(stage, keys);
  } else if (may_split) {
    const std::int64_t filling =
        without_stragglers(filling_splits(stage, busy_tiles(stage)), stage.kernel->pipeline);
    stage.splits = stage.joined_splits = std::min(filling, worthwhile_splits(stage, keys));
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
  const std::int64_t splits = std::min(filling_splits(stage, 1), worthwhile_splits(stage, keys));
  std::int64_t rows_per_busy_tile = stage.tokens * stage.kernel->group_rows;
  if (!has_only_short_entries(stage))
    rows_per_busy_tile = std::min(rows_per_busy_tile, tile_rows(*stage.kernel));
  return splits > 1
             ? std::min(rows * splits, stage.kernel->resident_workgroups * rows_per_busy_tile)
             : 0;
}

}  // namespace

std::int64_t Stage::usual_tokens() const { return has_only_short_entries(*this) ? 1 : tokens; }

// The few-row kernel reads the keys once for each tile of rows. A second read mostly hits the
// cache. Only that kernel splits the keys of an invariant batch, so it gets every decode step.
std::int64_t short_entry_tokens(const core::Attend& attend, const Kernel& few_rows) {
  const std::int64_t tokens = 2 * tile_rows(few_rows) / few_rows.group_rows;
  return is_ragged(attend) ? std::max<std::int64_t>(tokens, 1) : tokens;
}

// With fewer tiles, the cores that end early idle for longer than the tall ones save.
bool fills_device_twice(const core::Attend& attend, const Kernel& most_rows) {
  const std::int64_t tiles = attend.batch.size * (attend.q_heads() / most_rows.group_heads) *
                             tiles_for(entry_tokens(attend.batch), most_rows);
  return tiles >= 2 * std::int64_t{most_rows.resident_workgroups};
}

std::vector<Stage> stages_of(const Choice& choice, const core::Attend& call) {
  std::vector<Stage> stages = whole_stages(choice, call, prefill_kernel(choice, call));
  for (Stage& stage : stages) {
    const std::int64_t keys =
        most_places(call, std::min(call.kv_length, call.cache.capacity()), stage.tokens);
    const bool is_idle =
        (stage.flags & SKIPS_SHORT_ENTRIES) != 0 &&
        call.batch.tokens - call.batch.size < short_entry_tokens(call, *stages.back().kernel);
    // Tall tiles were picked for filling the device, and the scratch has no room for their splits.
    const bool has_tall_tiles =
        stage.kernel->role == Role::most_rows && call.tuning.kernel == FOVEAL_KERNEL_AUTO;
    split_keys(stage, call, keys, !is_idle && !has_tall_tiles);
  }
  return stages;
}

std::int64_t most_partial_rows(const Choice& choice, const core::Attend& signature) {
  if (signature.batch.size == 0 || signature.batch.tokens == 0) return 0;
  std::int64_t rows = 0;
  // Tall tiles are never split, but a smaller call has the others.
  for (const Stage& stage : whole_stages(choice, signature, choice.find(Role::many_rows)))
    rows += most_partial_rows(stage, signature);
  // A shorter call may go to the few-row kernel alone.
  const Kernel* few_rows = choice.find(Role::few_rows);
  if (few_rows == nullptr || is_ragged(signature)) return rows;
  return std::max(rows, most_partial_rows(whole_stage(*few_rows, signature, 0), signature));
}

}  // namespace foveal::plan
