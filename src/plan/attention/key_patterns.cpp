#include "plan/attention/key_patterns.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/arithmetic.hpp"

namespace foveal::plan {
namespace {

// A tile visits the blocks that any of its rows lists. With rows from two block rows that costs
// little in the usual layouts, whose neighbours are alike, and twice the work in the worst.
constexpr std::int64_t tile_block_rows = 2;

// Segments are short, because an H100 runs two workgroups on a core only if each has under 24 KB.
constexpr std::uint32_t index_segment = 512;
constexpr std::uint32_t block_segment = 1024;
constexpr std::uint32_t many_rows_segment_keys = 32768;

constexpr std::uint32_t few_rows_mask_segment = 256;
constexpr std::uint32_t many_rows_mask_segment = 128;

constexpr std::int64_t many_tokens = 128;

std::uint32_t default_segment(Role role, const core::Attend& attend) {
  if (attend.indices) return index_segment;
  if (role == Role::few_rows) return block_segment;
  return std::min(many_rows_segment_keys / to_u32(attend.blocks.size), block_segment);
}

// The most that are worth putting in one tile.
std::int64_t related_rows(Role role, const core::Attend& attend) {
  return group_heads(role, attend) * (attend.indices ? 1 : tile_block_rows * attend.blocks.size);
}

}  // namespace

Role role_for_lists(const core::Attend& attend) {
  constexpr std::int64_t most_few_rows = 32;
  return attend.group_size() <= most_few_rows ? Role::few_rows : Role::many_rows;
}

// Few rows wait for memory, so heads with layouts or masks of their own still share what they can.
// Many rows wait for arithmetic, which they would spend on each other's blocks.
std::int64_t group_heads(Role role, const core::Attend& attend) {
  const bool has_mask_per_head = !attend.blocks && !attend.indices &&
                                 attend.batch.tokens >= many_tokens &&
                                 attend.mask.without_repeats().values.shape[core::head_axis] > 1;
  const bool heads_differ = attend.blocks.layouts() > 1 || has_mask_per_head;
  return role != Role::few_rows && heads_differ ? 1 : attend.group_size();
}

// Tokens with lists of their own never share a tile.
std::int64_t group_rows(Role role, const core::Attend& attend, const Constants& constants) {
  return core::round_up<std::int64_t>(group_heads(role, attend),
                                      attend.indices ? constants.tile_rows : 1);
}

void suit_to_key_pattern(Tunables& tunables, Role role, const core::Attend& attend,
                         std::uint32_t unit_rows) {
  if (!attend.blocks && !attend.indices) {
    if (attend.mask && tunables.stretch_length == 0)
      tunables.stretch_length =
          role == Role::few_rows ? few_rows_mask_segment : many_rows_mask_segment;
    return;
  }
  if (tunables.stretch_length == 0) tunables.stretch_length = default_segment(role, attend);
  if (role == Role::few_rows) {
    // Where tokens fill the device, teams only wait for each other at the barriers of their slices.
    const bool has_many_lists = attend.indices && attend.batch.tokens >= many_tokens;
    if (has_many_lists && tunables.channel_slices > 1 && !attend.batch_invariant) {
      tunables.workgroups_per_core *= tunables.teams;
      tunables.teams = 1;
    }
    return;
  }
  const std::uint32_t most_units = core::divide_up(to_u32(related_rows(role, attend)), unit_rows);
  tunables.thread_rows = std::min(tunables.thread_rows, most_units);
  while (tunables.teams > most_units) {
    // Fewer threads can fetch only fewer keys at a time.
    tunables.teams /= 2;
    tunables.key_blocks = core::divide_up(tunables.key_blocks, 2U);
    tunables.workgroups_per_core *= 2;
  }
}

Constants with_key_pattern(Constants constants, Role role, const core::Attend& attend,
                           const Tunables& tunables) {
  // Even unused, an array cannot be empty, nor a divisor zero.
  constants.key_list_vectors = 1;
  constants.span_keys = constants.tile_keys;
  if (!attend.blocks && !attend.indices) {
    if (!attend.mask) return constants;
    constants.key_pattern = PATTERN_MASK;
    constants.has_tiles_per_head = to_flag(group_heads(role, attend) != attend.group_size());
    constants.segment_length = core::round_up(tunables.stretch_length, SUMMARY_BLOCKS);
    constants.span_keys = std::gcd(SUMMARY_BLOCK_KEYS, constants.tile_keys);
    // A word for each block that is listed, and half as many for the summary.
    constants.key_list_vectors = (constants.segment_length + constants.segment_length / 2) / 4;
    return constants;
  }
  const std::uint32_t segment = constants.segment_length = tunables.stretch_length;
  if (attend.indices) {
    constants.key_pattern = PATTERN_INDICES;
    // A word for each index, and three that sum them up.
    constants.key_list_vectors = core::divide_up(segment + 3, 4U);
    return constants;
  }
  constants.key_pattern = PATTERN_BLOCKS;
  constants.has_list_per_row = to_flag(role == Role::few_rows);
  constants.span_keys = std::gcd(to_u32(attend.blocks.size), constants.tile_keys);
  // A word and a bit for each block, and the start of the next segment. WGSL checks the index
  // pattern's constant indices even where that pattern is not in use.
  constants.key_list_vectors =
      core::divide_up(segment + std::max(core::divide_up(segment, 32U) + 1, 3U), 4U);
  return constants;
}

std::int64_t most_places(const core::Attend& attend, std::int64_t keys, std::int64_t tokens) {
  if (attend.indices) return attend.indices.shape[core::channel_axis];
  keys = attend.window.most_keys(keys, tokens);
  if (!attend.blocks) return keys;
  // Blocks are visited whole, and a window may start inside one.
  const bool starts_anywhere = attend.window.left != core::Window::unbounded || attend.key_ranges;
  return core::round_up(keys, attend.blocks.size) + (starts_anywhere ? attend.blocks.size : 0);
}

void use_key_pattern(PassBuilder<AttendParameters>& builder, const core::Attend& call,
                     const Kernel& kernel) {
  builder->lists.group_heads = to_u32(kernel.group_heads);
  builder->blocks.groups_per_kv_head = divisor_of(to_u32(call.group_size() / kernel.group_heads));
  builder->masks.tile_heads = builder->masks.heads.value > 1 ? to_u32(kernel.group_heads) : 1;
  const core::Blocks& blocks = call.blocks;
  if (!blocks) return;
  builder->blocks = {.layouts = divisor_of(to_u32(blocks.layouts())),
                     .groups_per_kv_head = builder->blocks.groups_per_kv_head,
                     .size_bits = to_u32(std::countr_zero(to_u32(blocks.size))),
                     .rows = to_u32(blocks.rows()),
                     .columns = to_u32(blocks.column_count(call.kv_length)),
                     .most_listed = to_u32(blocks.most_listed())};
  builder.use(builder->row_offsets, blocks.row_offsets);
  builder.use(builder->columns, blocks.columns);
}

}  // namespace foveal::plan
