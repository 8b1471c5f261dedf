#include "plan/kernels/wgsl_geometry.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "plan/kernels/geometry.hpp"

namespace foveal::plan {
namespace {

using core::divide_up;

// The kernels deal their work out in powers of two, whatever a caller asks for.
std::uint32_t power_within(std::uint32_t wanted, std::uint32_t least, std::uint32_t most) {
  return std::bit_floor(std::clamp(wanted, least, most));
}

std::uint32_t threads_of(const Tunables& tunables) {
  return power_within(tunables.workgroup_threads, 128, 1024);
}

std::uint32_t columns_of(const Tunables& tunables) {
  return power_within(tunables.channel_slices, 8, 16);
}

Constants with_common_vectors(Constants constants) {
  constants.page_tile_vectors = 0;
  constants.common_vectors = wgsl_common_vectors;
  return constants;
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
  return with_common_vectors(constants);
}

}  // namespace

std::uint32_t wgsl_threads_down(const Tunables& tunables) {
  return threads_of(tunables) / columns_of(tunables);
}

Constants wgsl_prefill_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                       const Tunables& tunables) {
  const bool has_f32_operands = constants.operand_format == FORMAT_F32;
  const std::uint32_t scale_channels = constants.key_format().scale_channels;
  const bool scales_products = constants.scales_products != 0;
  const std::uint32_t slices =
      scales_products ? divide_up(constants.head_dim, scale_channels) : tunables.channel_slices;
  const std::uint32_t slice_channels = scales_products
                                           ? std::min(constants.head_dim, scale_channels)
                                           : divide_up(constants.head_dim, slices);
  constants.workgroup_threads = tunables.teams * slices * unit.subgroup_size();
  constants.matrix_rows = unit.rows;
  constants.matrix_columns = unit.columns;
  constants.channel_slices = slices;
  constants.head_blocks = divide_up(slice_channels, unit.columns);
  constants.value_blocks = divide_up(constants.value_dim, slices * unit.columns);
  constants.key_blocks = std::bit_floor(tunables.key_blocks);
  constants.tile_rows = tunables.teams * unit.rows;
  constants.tile_keys = constants.key_blocks * unit.columns;
  constants.row_parts = power_within(constants.workgroup_threads / constants.tile_rows, 1,
                                     constants.tile_keys / chunk_channels);

  const std::uint32_t block_vectors = unit.columns / (has_f32_operands ? 4 : 8);
  constants.key_pitch = odd_pitch(slices * constants.head_blocks * block_vectors);
  constants.value_pitch = odd_pitch(slices * constants.value_blocks * block_vectors);
  constants.row_pitch = odd_pitch(constants.key_blocks * block_vectors);
  constants.key_tile_vectors = constants.tile_keys * constants.key_pitch;
  constants.value_tile_vectors = constants.tile_keys * constants.value_pitch;
  constants.row_tile_vectors = constants.tile_rows * constants.row_pitch;
  constants.exchange_vectors = slices * constants.tile_rows * odd_pitch(constants.tile_keys / 4);
  constants.statistics_vectors = word_vectors(constants.workgroup_threads);
  constants.scale_tile_vectors = word_vectors(scales_products ? slices * constants.tile_keys : 0);
  return with_common_vectors(constants);
}

Constants wgsl_decode_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                      const Tunables& tunables) {
  Tunables one_team = tunables;
  one_team.teams = 1;
  return wgsl_prefill_matrix_geometry(constants, unit, one_team);
}

Constants wgsl_prefill_tiled_geometry(Constants constants, const MatrixUnit& /*unit*/,
                                      const Tunables& tunables) {
  const std::uint32_t columns = columns_of(tunables);
  const std::uint32_t step_vectors = 2 * power_within(tunables.staged_steps, 1, 8);
  constants.workgroup_threads = threads_of(tunables);
  constants.channel_slices = columns;
  constants.tile_rows = tunables.thread_rows * wgsl_threads_down(tunables);
  constants.tile_keys = 64;
  constants.key_blocks = power_within(tunables.key_blocks, 1, constants.tile_keys / columns);
  constants.unrolled_vectors = power_within(tunables.unrolled_vectors, 1, step_vectors);
  constants.key_pitch = odd_pitch(step_vectors);
  constants.row_pitch =
      odd_pitch(wgsl_threads_down(tunables) * divide_up(tunables.thread_rows, 4U));
  constants.value_pitch = 2 * columns;
  constants.exchange_vectors =
      std::max((constants.tile_rows + constants.tile_keys) * constants.key_pitch,
               constants.key_blocks * columns * (constants.row_pitch + constants.value_pitch));
  return with_common_vectors(constants);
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

Constants wgsl_decode_subgroup_geometry(Constants constants, const MatrixUnit& /*unit*/,
                                        const Tunables& tunables) {
  constants = with_decode_tile(constants, tunables);
  // Every thread is in a lane, and a lane's threads score whole keys.
  constants.lane_width =
      std::max({std::bit_ceil(divide_up(constants.value_dim, chunk_channels)),
                constants.channel_slices, constants.workgroup_threads / most_key_lanes});
  constants.exchange_vectors = 1;
  return with_key_lanes(constants, tunables);
}

}  // namespace foveal::plan
