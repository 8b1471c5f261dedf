#include "plan/kernels/wgsl_geometry.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "plan/kernels/geometry.hpp"

namespace foveal::plan {

using core::divide_up;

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
  return constants;
}

Constants wgsl_decode_matrix_geometry(Constants constants, const MatrixUnit& unit,
                                      const Tunables& tunables) {
  Tunables one_team = tunables;
  one_team.teams = 1;
  return wgsl_prefill_matrix_geometry(constants, unit, one_team);
}

}  // namespace foveal::plan
