#include "cpu/products.hpp"

#include <algorithm>

#include "core/dtype.hpp"

namespace foveal::cpu {
namespace {

bool is_read_directly(const RowFormat& format) {
  if (format.dtype == FOVEAL_DTYPE_F8_E4M3 || core::has_blocks(format.dtype)) return false;
  return format.step_bytes == core::size_of(format.dtype) && format.channels % widest_vector == 0;
}

void point_at_staged(Matrix staged, const StoredRows& original, StoredRows& rows) {
  rows.format = {FOVEAL_DTYPE_F32, padded(original.format.channels), sizeof(float)};
  rows.count = original.count;
  rows.upcoming = &rows;
  for (std::size_t row = 0; row < tile_keys; ++row)
    rows.addresses[row] = reinterpret_cast<const std::byte*>(staged[std::min(row, rows.count - 1)]);
}

}  // namespace

Family family_for(std::size_t rows, const core::Tuning& tuning) {
  if (tuning.kernel == FOVEAL_KERNEL_AUTO)
    return rows <= most_direct_rows ? Family::few_rows : Family::many_rows;
  return tuning.kernel == FOVEAL_KERNEL_DECODE_TILED ? Family::few_rows : Family::many_rows;
}

void check_tuning(const core::Tuning& tuning) {
  if (tuning.kernel != FOVEAL_KERNEL_AUTO && tuning.kernel != FOVEAL_KERNEL_PREFILL_TILED &&
      tuning.kernel != FOVEAL_KERNEL_DECODE_TILED)
    core::fail(FOVEAL_ERROR_UNSUPPORTED,
               "a GPU's kernel cannot run: the CPU has only the tiled ones");
  if (!tuning.tunables.empty())
    core::fail(FOVEAL_ERROR_UNSUPPORTED, "tuning.tunables is given, but the CPU has none");
}

Matrix Products::staged(const StoredRows& rows) const {
  const Matrix floats = workspace_.staged.with_columns(rows.format.channels);
  simd_.stage(rows, floats);
  return floats;
}

void Products::multiply_keys(Matrix queries, std::size_t rows, const StoredRows& keys,
                             Matrix products) const {
  StoredRows widened;
  const bool is_direct = is_read_directly(keys.format);
  if (!is_direct) point_at_staged(staged(keys), keys, widened);
  const StoredRows& readable = is_direct ? keys : widened;
  if (family_ == Family::few_rows) {
    simd_.dot_rows(queries, rows, readable, products);
    return;
  }
  const Matrix channels = workspace_.transposed.unpadded();
  simd_.transpose(readable, channels);
  simd_.combine_staged({queries, nullptr, products, rows}, channels, keys.format.channels,
                       keys.count);
}

void Products::combine_values(const Combination& combination, const StoredRows& values) const {
  if (family_ == Family::few_rows && is_read_directly(values.format)) {
    simd_.combine_stored(combination, values);
  } else {
    simd_.combine_staged(combination, staged(values), values.count, values.format.channels);
  }
}

}  // namespace foveal::cpu
