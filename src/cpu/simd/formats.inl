// Conversions between vectors of floats and stored elements.

constexpr float largest_f16 = 65504;
constexpr std::size_t line_bytes = 64;
constexpr bool emulates_f16 = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX2;

template <class Element>
HWY_INLINE Vector widened(hn::Vec<hn::Rebind<Element, Floats>> elements) {
  if constexpr (hwy::IsSame<Element, float>()) {
    return elements;
  } else if constexpr (hwy::IsInteger<Element>()) {
    return hn::ConvertTo(floats, hn::PromoteTo(integers, elements));
  } else if constexpr (hwy::IsSame<Element, hwy::float16_t>() && emulates_f16) {
    // Highway's emulation reads infinities and NaN as large numbers.
    const Vector values = hn::PromoteTo(floats, elements);
    return hn::Or(values,
                  hn::IfThenElseZero(hn::Gt(hn::Abs(values), all(largest_f16)), all(infinity)));
  } else {
    return hn::PromoteTo(floats, elements);
  }
}

template <class Element>
HWY_INLINE hn::Vec<hn::Rebind<Element, Floats>> narrowed(Vector values) {
  constexpr hn::Rebind<Element, Floats> elements;
  const Vector not_a_number = all(std::numeric_limits<float>::quiet_NaN());
  if constexpr (hwy::IsSame<Element, float>()) {
    return values;
  } else if constexpr (hwy::IsInteger<Element>()) {
    return hn::DemoteTo(elements, hn::NearestInt(values));
  } else if constexpr (hwy::IsSame<Element, hwy::float16_t>()) {
    const Vector saturated = hn::IfThenElse(hn::IsInf(values), all(infinity),
                                            hn::Min(hn::Abs(values), all(largest_f16)));
    const Vector magnitudes = hn::IfThenElse(hn::IsNaN(values), not_a_number, saturated);
    const auto halves = hn::DemoteTo(elements, hn::CopySignToAbs(magnitudes, values));
    if constexpr (!emulates_f16) return halves;
    // The emulation sets every bit of a NaN, and a cache must have the same bits on every device.
    constexpr hn::Rebind<std::int16_t, Floats> shorts;
    const auto bits = hn::BitCast(shorts, halves);
    const auto capped = hn::Min(hn::And(bits, hn::Set(shorts, 0x7fff)), hn::Set(shorts, 0x7e00));
    return hn::BitCast(elements, hn::Or(capped, hn::AndNot(hn::Set(shorts, 0x7fff), bits)));
  } else {
    return hn::DemoteTo(elements, hn::IfThenElse(hn::IsNaN(values), not_a_number, values));
  }
}

template <class Element>
HWY_INLINE Vector load_elements(const void* address) {
  return widened<Element>(
      hn::LoadU(hn::Rebind<Element, Floats>{}, static_cast<const Element*>(address)));
}

template <class Element>
HWY_INLINE void store_elements(Vector values, void* address) {
  hn::StoreU(narrowed<Element>(values), hn::Rebind<Element, Floats>{},
             static_cast<Element*>(address));
}

// `visit` gets the type of an element as a template argument. A bool is read as an int8.
template <class Visit>
HWY_INLINE void with_element_of(foveal_dtype dtype, const Visit& visit) {
  switch (dtype) {
    case FOVEAL_DTYPE_F32: visit.template operator()<float>(); break;
    case FOVEAL_DTYPE_F16: visit.template operator()<hwy::float16_t>(); break;
    case FOVEAL_DTYPE_BF16: visit.template operator()<hwy::bfloat16_t>(); break;
    default: visit.template operator()<std::int8_t>(); break;
  }
}

// The channels that can be reached as whole vectors. The others go through a small array.
template <class Element>
HWY_INLINE std::size_t direct_channels(RowFormat format) {
  return format.step_bytes == sizeof(Element) ? format.channels / lanes * lanes : 0;
}

HWY_INLINE std::ptrdiff_t offset_of(std::size_t channel, RowFormat format) {
  return static_cast<std::ptrdiff_t>(channel) * format.step_bytes;
}

template <class Element>
HWY_INLINE void widen_row(const std::byte* source, RowFormat format, float* row) {
  const std::size_t direct = direct_channels<Element>(format);
  for (std::size_t channel = 0; channel < direct; channel += lanes)
    store(load_elements<Element>(source + channel * sizeof(Element)), row + channel);
  for (std::size_t first = direct; first < padded(format.channels); first += lanes) {
    std::array<std::byte, lanes * sizeof(Element)> gathered{};
    for (std::size_t lane = 0; lane < lanes && first + lane < format.channels; ++lane) {
      std::memcpy(&gathered[lane * sizeof(Element)], source + offset_of(first + lane, format),
                  sizeof(Element));
    }
    store(load_elements<Element>(gathered.data()), row + first);
  }
}

void widen(const std::byte* source, RowFormat format, float* row) {
  with_element_of(format.dtype,
                  [&]<class Element>() HWY_ATTR { widen_row<Element>(source, format, row); });
}

void narrow(const float* row, RowFormat format, std::byte* destination) {
  with_element_of(format.dtype, [&]<class Element>() HWY_ATTR {
    const std::size_t direct = direct_channels<Element>(format);
    for (std::size_t channel = 0; channel < direct; channel += lanes)
      store_elements<Element>(load(row + channel), destination + channel * sizeof(Element));
    for (std::size_t first = direct; first < format.channels; first += lanes) {
      std::array<std::byte, lanes * sizeof(Element)> elements;
      store_elements<Element>(load(row + first), elements.data());
      for (std::size_t lane = 0; lane < lanes && first + lane < format.channels; ++lane) {
        std::memcpy(destination + offset_of(first + lane, format),
                    &elements[lane * sizeof(Element)], sizeof(Element));
      }
    }
  });
}

// Reads a tile straight from its tensor.
template <class Element>
struct StoredSource {
  const StoredRows& rows;

  // A quant times its f16 scale is exact.
  [[nodiscard]] HWY_INLINE Vector scaled(Vector values, std::size_t row,
                                         std::size_t channel) const {
    if constexpr (!hwy::IsInteger<Element>()) return values;
    return hn::Mul(values, all(rows.scales[channel / scale_group][row]));
  }
  [[nodiscard]] HWY_INLINE Vector at(std::size_t row, std::size_t channel) const {
    return scaled(load_elements<Element>(rows.addresses[row] + channel * sizeof(Element)), row,
                  channel);
  }
  // The same part of the next tile, so that memory is busy throughout the arithmetic.
  HWY_INLINE void prefetch(std::size_t row, std::size_t channel, std::size_t channels) const {
    const std::byte* start = rows.upcoming->addresses[row] + channel * sizeof(Element);
    for (std::size_t offset = 0; offset < channels * sizeof(Element); offset += line_bytes)
      hwy::Prefetch(start + offset);
  }
};

struct StagedSource {
  Matrix rows;

  [[nodiscard]] HWY_INLINE Vector at(std::size_t row, std::size_t channel) const {
    return load(rows[row] + channel);
  }
  HWY_INLINE void prefetch(std::size_t /*row*/, std::size_t /*channel*/,
                           std::size_t /*channels*/) const {}
};

void stage_elements(const StoredRows& rows, Matrix staged) {
  with_element_of(rows.format.dtype, [&]<class Element>() HWY_ATTR {
    const StoredSource<Element> source{rows};
    const RowFormat format = rows.format;
    for (std::size_t row = 0; row < rows.count; ++row) {
      source.prefetch(row, 0, direct_channels<Element>(format));
      widen_row<Element>(rows.addresses[row], format, staged[row]);
      for (std::size_t channel = 0; hwy::IsInteger<Element>() && channel < format.channels;
           channel += lanes)
        store(source.scaled(load(staged[row] + channel), row, channel), staged[row] + channel);
    }
  });
}

void transpose(const StoredRows& rows, Matrix columns) {
  with_element_of(rows.format.dtype, [&]<class Element>() HWY_ATTR {
    const StoredSource<Element> source{rows};
    for (std::size_t first = 0; first < padded(rows.count); first += lanes) {
      for (std::size_t channel = 0; channel < rows.format.channels; channel += lanes) {
        Registers<Vector, lanes> square;
        UNROLLED(row, lanes) {
          source.prefetch(first + row, channel, lanes);
          square[row] = source.at(first + row, channel);
        }
        transpose_square(square);
        UNROLLED(column, lanes) store(square[column], columns[channel + column] + first);
      }
    }
  });
}
