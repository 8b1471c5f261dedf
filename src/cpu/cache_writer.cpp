#include "cpu/cache_writer.hpp"

#include <array>

#include "core/quantized_rows.hpp"
#include "cpu/rows.hpp"

namespace foveal::cpu {

void store_cached(const Simd& simd, std::span<float> row, const core::Tensor& rows,
                  const core::Tensor& scales, const core::Axes& slot) {
  const core::CacheFormat& format = core::cache_format(rows.dtype);
  std::byte* stored = rows.host_address(slot);
  switch (format.scales) {
    case FOVEAL_SCALES_IN_BLOCKS:
      for (; !row.empty(); row = row.subspan(core::block_channels), stored += format.block_bytes)
        core::encode_block(format.coding, row.first<core::block_channels>(), stored);
      break;
    case FOVEAL_SCALES_PER_HEAD: {
      const float scale = scales ? float_at(scales, slot) : 1;
      for (std::size_t channel = 0; channel < row.size(); ++channel)
        core::encode_e4m3(row[channel], scale,
                          stored + to_signed(channel) * rows.stride_bytes(core::channel_axis));
      break;
    }
    case FOVEAL_SCALES_PER_ROW: {
      std::array<float, padded(most_channels / scale_group)> row_scales{};
      simd.quantize(row, row_scales.data());
      store_row(simd, row_scales.data(), scales, slot);
      [[fallthrough]];
    }
    case FOVEAL_SCALES_NONE: store_row(simd, row.data(), rows, slot);
  }
}

}  // namespace foveal::cpu
