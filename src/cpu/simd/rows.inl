// What is done to one row of floats at a time.

// `change` gets a vector of the row, and where it starts.
template <class Change>
HWY_INLINE void change_each(std::span<float> row, const Change& change) {
  for (std::size_t first = 0; first < row.size(); first += lanes)
    store(change(load(&row[first]), first), &row[first]);
}

void scale(std::span<float> row, float factor) {
  change_each(row,
              [&](Vector values, std::size_t) HWY_ATTR { return hn::Mul(values, all(factor)); });
}

void blend(std::span<float> row, float keep, const float* other, float weight) {
  change_each(row, [&](Vector values, std::size_t first) HWY_ATTR {
    return hn::MulAdd(load(other + first), all(weight), hn::Mul(values, all(keep)));
  });
}

void add_rectified(std::span<float> row, const float* other, float weight) {
  change_each(row, [&](Vector values, std::size_t first) HWY_ATTR {
    // A NaN may have its sign set.
    const Vector products = load(other + first);
    return hn::MulAdd(hn::IfThenZeroElse(hn::Lt(products, all(0)), products), all(weight), values);
  });
}

void apply_gate(std::span<float> row, const float* gate) {
  change_each(row, [&](Vector values, std::size_t first) HWY_ATTR {
    const Vector logits = load(gate + first);
    const Vector decay = exp_of_nonpositive(hn::Neg(hn::Abs(logits)));
    return hn::Mul(nan_unless_finite(logits, values),
                   hn::Div(hn::IfNegativeThenElse(logits, decay, all(1)), hn::Add(decay, all(1))));
  });
}

// Like `quantize`, it relies on a padding of zeros.
void normalize(std::span<float> row, const float* weights, float eps) {
  Vector squares = hn::Zero(floats);
  for (std::size_t first = 0; first < row.size(); first += lanes)
    squares = hn::MulAdd(load(&row[first]), load(&row[first]), squares);
  const float mean = hn::ReduceSum(floats, squares) / static_cast<float>(row.size());
  const Vector factor = all(1 / std::sqrt(mean + eps));
  change_each(row, [&](Vector values, std::size_t first) HWY_ATTR {
    return hn::Mul(hn::Mul(values, factor), load(weights + first));
  });
}

// The compiler vectorises this for each step, with the tails that any number of pairs needs.
template <std::size_t Step>
HWY_INLINE void rotate_pairs(float* firsts, float* seconds, std::span<const float> cosines,
                             const float* sines) {
  for (std::size_t pair = 0; pair < cosines.size(); ++pair) {
    const float a = firsts[Step * pair];
    const float b = seconds[Step * pair];
    firsts[Step * pair] = a * cosines[pair] - b * sines[pair];
    seconds[Step * pair] = a * sines[pair] + b * cosines[pair];
  }
}

void rotate(float* row, std::span<const float> cosines, const float* sines, bool interleaved) {
  if (interleaved) {
    rotate_pairs<2>(row, row + 1, cosines, sines);
  } else {
    rotate_pairs<1>(row, row + cosines.size(), cosines, sines);
  }
}

// A group with a value that is not finite gets quants of zero, and NaN as its scale.
void quantize(std::span<float> row, float* scales) {
  constexpr float largest_quant = 127;
  constexpr float largest_value = 65024;  // 127 times a scale, and still an f16.
  for (std::size_t first = 0; first < row.size(); first += scale_group) {
    const std::span group = row.subspan(first, std::min(scale_group, row.size() - first));
    Vector largest = hn::Zero(floats);
    bool is_finite = true;
    change_each(group, [&](Vector values, std::size_t) HWY_ATTR {
      is_finite &= hn::AllTrue(floats, hn::IsFinite(values));
      const Vector clamped = hn::Clamp(values, all(-largest_value), all(largest_value));
      largest = hn::Max(largest, hn::Abs(clamped));
      return clamped;
    });
    if (!is_finite) largest = hn::Zero(floats);
    const Vector divisor = widened<hwy::float16_t>(
        narrowed<hwy::float16_t>(hn::Div(hn::MaxOfLanes(floats, largest), all(largest_quant))));
    scales[first / scale_group] =
        is_finite ? hn::GetLane(divisor) : std::numeric_limits<float>::quiet_NaN();
    change_each(group, [&](Vector values, std::size_t) HWY_ATTR {
      const Vector quants =
          hn::Clamp(hn::Div(values, divisor), all(-largest_quant), all(largest_quant));
      return hn::IfThenZeroElse(hn::Eq(divisor, all(0)), quants);
    });
  }
}

// NaN is last, and the two zeros are one.
HWY_INLINE auto ranks_of(Vector scores) {
  const auto middle = hn::Set(words, 0x80000000U);
  const auto magnitude = hn::BitCast(words, hn::Abs(scores));
  const auto ranks = hn::IfThenElse(hn::RebindMask(words, hn::IsNegative(scores)),
                                    hn::Sub(middle, magnitude), hn::Add(middle, magnitude));
  return hn::IfThenZeroElse(hn::RebindMask(words, hn::IsNaN(scores)), ranks);
}

std::size_t find_ranked(std::span<const float> scores, RankRange range, std::uint32_t* ranks,
                        std::uint32_t* places) {
  std::size_t count = 0;
  for (std::size_t first = 0; first < scores.size(); first += lanes) {
    const auto rank = ranks_of(load(&scores[first]));
    const auto is_found = hn::And(hn::Le(hn::Sub(rank, hn::Set(words, range.least)),
                                         hn::Set(words, range.most - range.least)),
                                  hn::FirstN(words, scores.size() - first));
    // Compressing straight to memory is slow on Zen 4.
    hn::StoreU(hn::Compress(rank, is_found), words, ranks + count);
    hn::StoreU(hn::Compress(hn::Iota(words, first), is_found), words, places + count);
    count += hn::CountTrue(words, is_found);
  }
  return count;
}
