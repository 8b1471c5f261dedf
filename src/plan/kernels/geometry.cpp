#include "plan/kernels/geometry.hpp"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.hpp"

namespace foveal::plan {
namespace {

using core::divide_up;
using core::round_up;

// The matrices of rows that a subgroup of prefill_matrix_tall has.
constexpr std::uint32_t tall_row_blocks = 2;

// The blocks in a subgroup's slice of a head, in whole runs.
std::uint32_t slice_blocks(std::uint32_t channels, std::uint32_t run_blocks,
                           const Constants& constants) {
  return round_up(divide_up(channels, constants.channel_slices * constants.matrix_columns),
                  run_blocks);
}

std::uint32_t chunks_in(std::uint32_t blocks, const Constants& constants) {
  return blocks * constants.matrix_columns / chunk_channels;
}

std::uint32_t subgroups_in(const Tunables& tunables) {
  return tunables.teams * tunables.channel_slices;
}

std::uint32_t depth_blocks(const MatrixUnit& unit) { return unit.depth() / unit.columns; }

// A matrix of f32.
std::uint32_t sum_block_vectors(const MatrixUnit& unit) { return unit.rows * unit.columns / 4; }

void set_matrices(Constants& constants, const MatrixUnit& unit, const Tunables& tunables,
                  std::uint32_t row_blocks) {
  const LaneLayout through_shared = row_major_layout(unit.rows, unit.columns);
  const LaneLayouts lanes =
      unit.lanes.value_or(LaneLayouts{through_shared, through_shared, through_shared});
  constants.workgroup_threads = subgroups_in(tunables) * unit.subgroup_size();
  constants.matrix_rows = unit.rows;
  constants.matrix_columns = unit.columns;
  constants.matrix_depth = unit.depth();
  constants.channel_slices = tunables.channel_slices;
  constants.row_blocks = row_blocks;
  constants.key_blocks = divide_up(tunables.key_blocks, row_blocks) * depth_blocks(unit);
  constants.statistics_vectors = subgroups_in(tunables) * row_blocks * unit.rows / 2;
  constants.lanes_known = static_cast<std::uint32_t>(unit.lanes.has_value());
  constants.lane_rows = lanes.sum.lane_rows;
  constants.sum_layout = lanes.sum.bits;
  constants.sum_order = lanes.sum.order;
  constants.holds_whole_rows = static_cast<std::uint32_t>(lanes.holds_whole_rows);
  constants.left_layout = lanes.left.bits;
  constants.left_order = lanes.left.order;
  constants.right_lane_rows = lanes.right.lane_rows;
  constants.right_layout = lanes.right.bits;
  constants.right_order = lanes.right.order;
}

// The blocks of partial products that a subgroup shows to its team.
std::uint32_t published_blocks(const Constants& constants) {
  return constants.channel_slices > 1 ? constants.row_blocks * constants.key_blocks : 0;
}

// A slice may start anywhere in a group of channels that share a scale.
std::uint32_t scale_blocks(const Constants& constants) {
  const std::uint32_t group_blocks =
      constants.key_format().scale_channels / constants.matrix_columns;
  if (constants.scales_products == 0) return constants.head_blocks;
  return constants.channel_slices > 1 ? std::gcd(constants.head_blocks, group_blocks)
                                      : group_blocks;
}

// For one key: the factors of each step of each slice, and the minima alike.
std::uint32_t staged_factors(const Constants& constants) {
  if (constants.scales_products == 0) return 0;
  return constants.channel_slices * divide_up(constants.head_blocks, constants.scale_blocks) *
         (constants.key_format().coding.has_minimum ? 2 : 1);
}

// decode_matrix reorders the channels of a block, so a slice has whole ones.
std::uint32_t slice_unit(const core::CacheFormat& format, std::uint32_t run_blocks,
                         const Constants& constants) {
  return std::max(run_blocks, format.block_channels / constants.matrix_columns);
}

// Two chunks of quants fill a 16-byte load, or share the loads of a block. They go to two runs of
// matrices, which have to pair up.
std::uint32_t load_chunks(const core::CacheFormat& format, std::uint32_t vectorized,
                          std::uint32_t channels, bool runs_pair_up) {
  const bool has_pairs =
      format.has_blocks() || (vectorized != 0 && channels % (2 * chunk_channels) == 0);
  return format.is_quantized() && has_pairs && runs_pair_up ? 2 : 1;
}

// Other formats are not staged, but an array cannot be empty.
std::uint32_t slice_bytes(const core::CacheFormat& format, std::uint32_t channels) {
  return format.has_blocks() ? channels / format.block_channels * format.block_bytes : 1;
}

// A lane may read the word after the last.
std::uint32_t staged_block_vectors(const Constants& constants) {
  if (!constants.key_format().has_blocks() && !constants.value_format().has_blocks()) return 0;
  const std::uint32_t bytes = std::max(constants.key_slice_bytes, constants.value_slice_bytes);
  return (bytes / 4 + 1) * constants.key_pitch;
}

// Two row blocks' outputs leave few of 255 registers to their queries. A channel of the outputs, in
// f32, takes the room of two of theirs.
std::uint32_t held_query_blocks(const Constants& constants) {
  if (constants.row_blocks == 1) return constants.head_blocks;
  constexpr std::uint32_t room_channels = 336;
  const std::uint32_t room_blocks = room_channels / constants.matrix_columns;
  const std::uint32_t left = room_blocks - std::min(2 * constants.value_blocks, room_blocks - 1);
  return std::min(left, constants.head_blocks);
}

Constants prefill_geometry_with(Constants constants, const MatrixUnit& unit,
                                const Tunables& tunables, std::uint32_t row_blocks) {
  set_matrices(constants, unit, tunables, row_blocks);
  constants.tile_rows = tunables.teams * row_blocks * unit.rows;
  constants.tile_keys = constants.key_blocks * unit.columns;
  constants.head_blocks = slice_blocks(constants.head_dim, depth_blocks(unit), constants);
  constants.value_blocks = slice_blocks(constants.value_dim, 1, constants);
  constants.key_pitch =
      odd_pitch(chunks_in(constants.head_blocks * tunables.channel_slices, constants));
  constants.value_pitch =
      odd_pitch(chunks_in(constants.value_blocks * tunables.channel_slices, constants));
  constants.key_tile_vectors = constants.tile_keys * constants.key_pitch;
  constants.value_tile_vectors = constants.tile_keys * constants.value_pitch;
  if (unit.is_transposed()) {
    constants.common_vectors = parked_work_vectors;
    constants.value_pitch = odd_pitch(constants.tile_keys / chunk_channels);
    constants.value_tile_vectors = constants.value_blocks * tunables.channel_slices *
                                   (unit.columns * constants.value_pitch + 2);
  }
  if (constants.values_in_keys != 0) {
    // The next tile is staged while this one still serves as V.
    constants.key_tile_vectors *= 2;
    constants.value_tile_vectors = 1;
  }
  constants.scale_blocks = scale_blocks(constants);
  constants.scale_tile_vectors = word_vectors(constants.tile_keys * staged_factors(constants));
  const std::uint32_t slot_words = 4 * constants.tile_keys;  // Two for each key of two tiles.
  constants.page_tile_vectors =
      word_vectors(constants.cache_slots == SLOTS_IN_PAGES ? slot_words : 0);
  constants.held_query_blocks = held_query_blocks(constants);
  const std::uint32_t staged_blocks =
      row_blocks * (constants.head_blocks - constants.held_query_blocks);
  constants.row_pitch = odd_pitch(chunks_in(staged_blocks, constants));
  // With known lanes the private block is idle in the main loop, and can double as a published one
  // or hold queries.
  const std::uint32_t blocks =
      unit.lanes ? std::max(published_blocks(constants), 1U) : published_blocks(constants) + 1;
  const std::uint32_t staged_vectors = staged_blocks != 0 ? unit.rows * constants.row_pitch : 0;
  const std::uint32_t loop_vectors =
      published_blocks(constants) * sum_block_vectors(unit) + staged_vectors;
  constants.exchange_vectors =
      subgroups_in(tunables) * std::max(blocks * sum_block_vectors(unit), loop_vectors);
  return constants;
}

}  // namespace

Constants prefill_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                  const Tunables& tunables) {
  return prefill_geometry_with(constants, unit, tunables, 1);
}

Constants prefill_matrix_tall_geometry(Constants constants, const MatrixUnit& unit,
                                       const Tunables& tunables) {
  Tunables unsliced = tunables;
  unsliced.channel_slices = 1;
  return prefill_geometry_with(constants, unit, unsliced, tall_row_blocks);
}

Constants decode_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                 const Tunables& tunables) {
  set_matrices(constants, unit, tunables, 1);
  const std::uint32_t key_run_blocks = chunk_channels / constants.right_lane_rows;
  const std::uint32_t value_run_blocks = constants.right_lane_rows;
  constants.tile_rows = unit.rows;
  constants.tile_keys = tunables.teams * tunables.key_blocks * unit.columns;
  constants.head_blocks = slice_blocks(
      constants.head_dim, slice_unit(constants.key_format(), key_run_blocks, constants), constants);
  constants.value_blocks =
      slice_blocks(constants.value_dim,
                   slice_unit(constants.value_format(), value_run_blocks, constants), constants);
  constants.scale_blocks = scale_blocks(constants);
  constants.key_load_chunks = load_chunks(
      constants.key_format(), constants.k_vectorized, constants.head_dim,
      !constants.key_format().has_blocks() &&
          std::gcd(constants.head_blocks, constants.scale_blocks) % (2 * key_run_blocks) == 0);
  constants.value_load_chunks =
      load_chunks(constants.value_format(), constants.v_vectorized, constants.value_dim,
                  constants.value_blocks % (2 * value_run_blocks) == 0);
  constants.row_pitch = odd_pitch(chunks_in(constants.head_blocks, constants));
  constants.value_pitch = odd_pitch(2 * chunks_in(constants.value_blocks, constants));
  constants.key_slice_bytes =
      slice_bytes(constants.key_format(), constants.head_blocks * unit.columns);
  constants.value_slice_bytes =
      slice_bytes(constants.value_format(), constants.value_blocks * unit.columns);
  constants.key_pitch = odd_pitch(tunables.key_blocks * unit.columns / 4);
  // A subgroup's region holds its queries, then its products beside any staged blocks, then half
  // the rows of its outputs.
  const std::uint32_t loop_vectors =
      published_blocks(constants) * sum_block_vectors(unit) + staged_block_vectors(constants);
  constants.exchange_vectors =
      subgroups_in(tunables) * std::max({unit.rows * constants.row_pitch, loop_vectors,
                                         unit.rows / 2 * constants.value_pitch});
  return constants;
}

Constants reduce_splits_geometry(std::uint32_t value_dim, const Capabilities& capabilities) {
  const std::uint32_t threads = capabilities.max_workgroup_threads >= 256 ? 256 : 128;
  return {.workgroup_threads = threads, .value_dim = value_dim, .exchange_vectors = 3 * threads};
}

}  // namespace foveal::plan
