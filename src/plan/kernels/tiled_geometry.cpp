#include "plan/kernels/tiled_geometry.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "plan/kernels/geometry.hpp"

namespace foveal::plan {
namespace {

using core::divide_up;

std::uint32_t threads_of(const Tunables& tunables) {
  return power_within(tunables.workgroup_threads, 128, 1024);
}

std::uint32_t columns_of(const Tunables& tunables) {
  return power_within(tunables.channel_slices, 8, 16);
}

Constants with_decode_tile(Constants constants, const Tunables& tunables) {
  constexpr std::uint32_t most_slices = 16;
  const std::uint32_t chunks =
      divide_up(std::max(constants.head_dim, constants.value_dim), chunk_channels);
  constants.workgroup_threads = threads_of(tunables);
  constants.channel_slices =
      std::min(std::bit_ceil(divide_up(chunks, tunables.key_blocks)), most_slices);
  constants.tile_rows = std::bit_floor(tunables.thread_rows);
  constants.tile_keys = constants.workgroup_threads / constants.channel_slices;
  return constants;
}

constexpr std::uint32_t most_key_lanes = 32;

// Lanes of `lane_width` threads, and the room to reduce them.
Constants with_key_lanes(Constants constants, const Tunables& tunables) {
  const std::uint32_t rows = constants.tile_rows;
  const std::uint32_t head_chunks = divide_up(constants.head_dim, chunk_channels);
  constants.key_lanes = std::min(
      {constants.workgroup_threads / constants.lane_width, constants.tile_keys, most_key_lanes});
  constants.value_pitch = constants.key_lanes * (2 * constants.lane_width + 1);
  constants.row_tile_vectors =
      std::max(rows * 2 * core::round_up(head_chunks, constants.channel_slices),
               std::min(tunables.staged_steps, rows) * constants.value_pitch);
  return constants;
}

}  // namespace

std::uint32_t tiled_threads_down(const Tunables& tunables) {
  return threads_of(tunables) / columns_of(tunables);
}

Constants prefill_tiled_geometry(Constants constants, const MatrixUnit& /*unit*/,
                                 const Tunables& tunables) {
  const std::uint32_t columns = columns_of(tunables);
  const std::uint32_t step_vectors = 2 * power_within(tunables.staged_steps, 1, 8);
  constants.workgroup_threads = threads_of(tunables);
  constants.channel_slices = columns;
  constants.tile_rows = tunables.thread_rows * tiled_threads_down(tunables);
  constants.tile_keys = 64;
  // A round has at most half the keys, or with dot2 all of them.
  constants.key_blocks = power_within(tunables.key_blocks, 1, constants.tile_keys / columns / 2);
  const bool has_query_units = constants.operand_format == FORMAT_F16;
  constants.statistics_vectors = word_vectors(has_query_units ? constants.tile_rows : 0);
  constants.unrolled_vectors =
      power_within(tunables.unrolled_vectors, 1, std::min(step_vectors, columns));
  constants.common_vectors = std::max(constants.common_vectors, parked_work_vectors);
  constants.key_pitch = odd_pitch(step_vectors);
  constants.row_pitch =
      odd_pitch(tiled_threads_down(tunables) * divide_up(tunables.thread_rows, 4U));
  constants.value_pitch = 2 * columns;
  constants.exchange_vectors =
      std::max((constants.tile_rows + constants.tile_keys) * constants.key_pitch,
               constants.key_blocks * columns * (constants.row_pitch + constants.value_pitch));
  return constants;
}

Constants wgsl_decode_tiled_geometry(Constants constants, const MatrixUnit& /*unit*/,
                                     const Tunables& tunables) {
  constants = with_decode_tile(constants, tunables);
  constants.lane_width = divide_up(constants.value_dim, chunk_channels);
  constants.exchange_vectors =
      word_vectors(constants.tile_rows * (constants.workgroup_threads + 1));
  constants.statistics_vectors = word_vectors(constants.tile_rows * constants.tile_keys);
  return with_key_lanes(constants, tunables);
}

Constants decode_subgroup_geometry(Constants constants, const MatrixUnit& /*unit*/,
                                   const Tunables& tunables) {
  constants = with_decode_tile(constants, tunables);
  // Every thread is in a lane, and a lane's threads score whole keys.
  constants.lane_width =
      std::max({std::bit_ceil(divide_up(constants.value_dim, chunk_channels)),
                constants.channel_slices, constants.workgroup_threads / most_key_lanes});
  constants.exchange_vectors = 1;
  return with_key_lanes(constants, tunables);
}

Constants decode_tiled_geometry(Constants constants, const MatrixUnit& /*unit*/,
                                const Tunables& tunables) {
  constexpr std::uint32_t threads = 128;
  constexpr std::uint32_t reducers = 8;
  constants.workgroup_threads = threads;
  constants.tile_rows = tunables.thread_rows;
  constants.tile_keys = threads;
  constants.key_lanes = threads / divide_up(constants.value_dim, chunk_channels);
  constants.row_tile_vectors =
      constants.tile_rows * 2 * divide_up(constants.head_dim, chunk_channels);
  constants.exchange_vectors = constants.tile_rows * threads / 4;
  constants.statistics_vectors = constants.tile_rows * reducers / 4;
  constants.value_tile_vectors = 2 * threads;
  return constants;
}

}  // namespace foveal::plan
