// From products to weights.

// Within 2e-7, and exactly 1 at 0. What is under 2^-100 becomes zero: later products with it could
// be subnormal, which costs some processors a hundred cycles each. NaN stays NaN.
HWY_INLINE Vector exp_of_nonpositive(Vector x) {
  constexpr float least = -69;
  // Adding this rounds to a whole number, and leaves it in the low bits with an exponent's bias.
  const Vector rounder = all(0x1.8p23F + 127);
  const Vector biased = hn::MulAdd(x, all(std::numbers::log2e_v<float>), rounder);
  const Vector rest = hn::NegMulAdd(hn::Sub(biased, rounder), all(std::numbers::ln2_v<float>), x);
  // The polynomial with the least relative error for |rest| <= ln(2) / 2.
  Vector series = hn::MulAdd(rest, all(0.00829030667F), all(0.0418979749F));
  series = hn::MulAdd(series, rest, all(0.166676372F));
  series = hn::MulAdd(series, rest, all(0.499991506F));
  series = hn::MulAdd(series, rest, all(0.999999702F));
  series = hn::MulAdd(series, rest, all(1));
  const Vector power = hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(words, biased)));
  return hn::IfThenZeroElse(hn::Lt(x, all(least)), hn::Mul(series, power));
}

HWY_INLINE auto hides(Vector mask, const ScoreTerms& terms) {
  return terms.adds_mask ? hn::Le(mask, all(terms.hiding_value)) : hn::Eq(mask, all(0));
}

HWY_INLINE Vector masked(Vector scores, Vector mask, const ScoreTerms& terms) {
  const Vector shown = terms.adds_mask ? hn::MulAdd(mask, all(terms.mask_factor), scores) : scores;
  return hn::IfThenElse(hides(mask, terms), all(-infinity), shown);
}

MaskBits classify_mask(const ScoreTerms& terms, std::size_t count) {
  std::uint64_t hidden = 0;
  std::uint64_t zeros = 0;
  for (std::size_t first = 0; first < count; first += lanes) {
    const Vector mask = load(terms.mask + first);
    hidden |= hn::BitsFromMask(floats, hides(mask, terms)) << first;
    zeros |= hn::BitsFromMask(floats, hn::Eq(mask, all(0))) << first;
  }
  return {~hidden, terms.adds_mask ? ~zeros : hidden};
}

void modify_scores(float* scores, std::span<const std::int32_t> keys, const ScoreTerms& terms) {
  for (std::size_t first = 0; first < keys.size(); first += lanes) {
    const auto key = hn::LoadU(integers, &keys[first]);
    Vector score = load(scores + first);
    if (terms.softcap != 0) {
      const Vector capped =
          hn::Tanh(floats, hn::Div(hn::Add(score, all(terms.offset)), all(terms.softcap)));
      score = nan_unless_finite(score, hn::Mul(all(terms.softcap), capped));
    }
    if (terms.slope != 0) {
      const auto distance = hn::Abs(hn::Sub(key, hn::Set(integers, terms.nearest_key)));
      score = hn::NegMulAdd(all(terms.slope), hn::ConvertTo(floats, distance), score);
    }
    if (terms.mask != nullptr) score = masked(score, load(terms.mask + first), terms);
    const auto is_seen = hn::And(hn::Ge(key, hn::Set(integers, terms.first_key)),
                                 hn::Lt(key, hn::Set(integers, terms.end_key)));
    store(hn::IfThenElse(hn::RebindMask(floats, is_seen), score, all(-infinity)), scores + first);
  }
}

// A loop for each step, so that the long chains of different rows overlap.
void update_softmax(Matrix scores, std::size_t rows, std::size_t keys, RunningSoftmax state) {
  const std::size_t width = padded(keys);
  for (std::size_t row = 0; keys != width && row < rows; ++row)
    std::fill(scores[row] + keys, scores[row] + width, -infinity);

  for (std::size_t row = 0; row < rows; ++row) {
    Vector largest = all(state.maxima[row]);
    for (std::size_t key = 0; key < width; key += lanes)
      largest = hn::Max(load(scores[row] + key), largest);
    const float maximum = hn::ReduceMax(floats, largest);
    state.keeps[row] = std::exchange(state.maxima[row], maximum) - maximum;
  }
  for (std::size_t row = 0; row < rows; row += lanes) {
    const Vector shrinkage = exp_of_nonpositive(hn::LoadN(floats, state.keeps + row, rows - row));
    hn::StoreN(shrinkage, floats, state.keeps + row, rows - row);
  }
  for (std::size_t row = 0; row < rows; ++row) {
    const Vector maximum = all(state.maxima[row]);
    Vector sum = hn::Zero(floats);
    for (std::size_t key = 0; key < width; key += lanes) {
      const Vector weights = exp_of_nonpositive(hn::Sub(load(scores[row] + key), maximum));
      store(weights, scores[row] + key);
      sum = hn::Add(sum, weights);
    }
    state.sums[row] = state.sums[row] * state.keeps[row] + hn::ReduceSum(floats, sum);
  }
}
