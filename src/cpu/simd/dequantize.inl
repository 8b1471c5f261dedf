// Widens a tile of a cache, whatever its format.

HWY_INLINE auto load_bytes(const std::byte* address) {
  return hn::PromoteTo(integers, hn::LoadU(hn::Rebind<std::uint8_t, Floats>{},
                                           reinterpret_cast<const std::uint8_t*>(address)));
}

// Of a vector of a block's channels, before the scale. `levels` is null if they are even.
HWY_INLINE Vector block_levels(const core::BlockCoding& coding, const float* levels,
                               const std::byte* block, std::size_t channel) {
  const std::byte* bytes = block + coding.quants_at();
  if (coding.quant_bits == 8) return load_elements<std::int8_t>(bytes + channel);
  auto quants = hn::And(hn::ShiftRightSame(load_bytes(bytes + channel % 16), channel < 16 ? 0 : 4),
                        hn::Set(integers, 15));
  if (levels != nullptr) return hn::GatherIndex(floats, levels, quants);
  if (coding.quant_bits == 5) {
    const auto fifth_bits =
        hn::Set(integers, core::read_at<std::int32_t>(block + coding.fifth_bits_at()) >> channel);
    const auto is_set =
        hn::TestBit(fifth_bits, hn::Shl(hn::Set(integers, 1), hn::Iota(integers, 0)));
    quants = hn::Or(quants, hn::IfThenElseZero(is_set, hn::Set(integers, 16)));
  }
  return hn::ConvertTo(floats, hn::Sub(quants, hn::Set(integers, coding.zero_point)));
}

void prefetch_row(const StoredRows& rows, std::size_t row, std::size_t bytes) {
  for (std::size_t offset = 0; offset < bytes; offset += line_bytes)
    hwy::Prefetch(rows.upcoming->addresses[row] + offset);
}

void stage_blocks(const StoredRows& rows, Matrix staged) {
  constexpr std::size_t channels = core::block_channels;
  const core::CacheFormat& format = core::cache_format(rows.format.dtype);
  const core::BlockCoding coding = format.coding;
  std::array<float, 16> table{};
  if (coding.levels != nullptr) std::ranges::copy(*coding.levels, table.begin());
  const float* levels = coding.levels != nullptr ? table.data() : nullptr;
  const RowFormat headers{FOVEAL_DTYPE_F16, rows.format.channels / channels, format.block_bytes};
  std::array<float, padded(most_channels / channels)> scales{};
  std::array<float, padded(most_channels / channels)> minima{};
  for (std::size_t row = 0; row < rows.count; ++row) {
    const std::byte* block = rows.addresses[row];
    prefetch_row(rows, row, headers.channels * format.block_bytes);
    widen_row<hwy::float16_t>(block, headers, scales.data());
    if (coding.has_minimum) widen_row<hwy::float16_t>(block + 2, headers, minima.data());
    for (std::size_t number = 0; number < headers.channels; ++number, block += format.block_bytes) {
      for (std::size_t channel = 0; channel < channels; channel += lanes) {
        store(hn::MulAdd(block_levels(coding, levels, block, channel), all(scales[number]),
                         all(minima[number])),
              staged[row] + number * channels + channel);
      }
    }
  }
}

// From its bits as an int8. No step makes a subnormal, which would be slow.
HWY_INLINE Vector widened_e4m3(Vector quants) {
  const auto bits = hn::And(hn::ConvertTo(integers, quants), hn::Set(integers, 0x7f));
  const Vector small = hn::ConvertTo(floats, bits);
  const Vector normal =
      hn::BitCast(floats, hn::Add(hn::ShiftLeft<20>(bits), hn::Set(integers, 120 << 23)));
  const Vector magnitude =
      hn::IfThenElse(hn::Lt(small, all(8)), hn::Mul(small, all(0x1p-9F)), normal);
  return hn::IfThenElse(hn::Eq(small, all(0x7f)), all(std::numeric_limits<float>::quiet_NaN()),
                        hn::CopySignToAbs(magnitude, quants));
}

void stage_e4m3(const StoredRows& rows, Matrix staged) {
  for (std::size_t row = 0; row < rows.count; ++row) {
    prefetch_row(rows, row, direct_channels<std::int8_t>(rows.format));
    widen_row<std::int8_t>(rows.addresses[row], rows.format, staged[row]);
    for (std::size_t channel = 0; channel < rows.format.channels; channel += lanes)
      store(hn::Mul(widened_e4m3(load(staged[row] + channel)), all(rows.head_scale)),
            staged[row] + channel);
  }
}

void stage(const StoredRows& rows, Matrix staged) {
  if (core::has_blocks(rows.format.dtype)) {
    stage_blocks(rows, staged);
  } else if (rows.format.dtype == FOVEAL_DTYPE_F8_E4M3) {
    stage_e4m3(rows, staged);
  } else {
    stage_elements(rows, staged);
  }
}
