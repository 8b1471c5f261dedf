// Matrix products, in blocks of sums that stay in registers. The order in which a sum is added up
// does not depend on the block that it is in. An infinite product of a query and a key becomes NaN,
// as -inf would pass for a hidden key.

// Each step loads `Vectors` vectors and `Rows` weights, for Rows x Vectors multiply-adds. A tile's
// sum starts from zero and then joins the running one, which keeps a long sum accurate.
template <std::size_t Rows, std::size_t Vectors, class Source>
HWY_NOINLINE void combine_block(const Combination& combination, std::size_t first_row,
                                const Source source, std::size_t count, std::size_t channel) {
  const Matrix weights = combination.weights.from_row(first_row);
  Registers<Registers<Vector, Vectors>, Rows> sums;
  UNROLLED(row, Rows)
    UNROLLED(part, Vectors) sums[row][part] = hn::Zero(floats);
  for (std::size_t step = 0; step < count; ++step) {
    source.prefetch(step, channel, Vectors * lanes);
    Registers<Vector, Vectors> values;
    UNROLLED(part, Vectors) values[part] = source.at(step, channel + part * lanes);
    UNROLLED(row, Rows) {
      const Vector weight = all(weights[row][step]);
      UNROLLED(part, Vectors) sums[row][part] = hn::MulAdd(weight, values[part], sums[row][part]);
    }
  }

  const Matrix results{combination.sums[first_row] + channel, combination.sums.pitch};
  if (const float* keeps = combination.keeps) {
    UNROLLED(row, Rows)
      UNROLLED(part, Vectors) {
        sums[row][part] = hn::MulAdd(all(keeps[first_row + row]), load(results[row] + part * lanes),
                                     sums[row][part]);
      }
  } else {
    UNROLLED(row, Rows)
      UNROLLED(part, Vectors) sums[row][part] = nan_unless_finite(sums[row][part], sums[row][part]);
  }
  UNROLLED(row, Rows)
    UNROLLED(part, Vectors) store(sums[row][part], results[row] + part * lanes);
}

// All rows pass over one strip of the source while it is in the first-level cache.
void combine_staged(const Combination& combination, Matrix rows, std::size_t count,
                    std::size_t channels) {
  const auto strip = [&]<std::size_t Vectors>(std::size_t first_vector) HWY_ATTR {
    in_groups<6, 4, 2, 1>(combination.rows, [&]<std::size_t Rows>(std::size_t first) HWY_ATTR {
      combine_block<Rows, Vectors>(combination, first, StagedSource{rows}, count,
                                   first_vector * lanes);
    });
  };
  in_groups<block_vectors, block_vectors / 2, 1>(padded(channels) / lanes, strip);
}

void combine_stored(const Combination& combination, const StoredRows& rows) {
  with_element_of(rows.format.dtype, [&]<class Element>() HWY_ATTR {
    const auto strip = [&]<std::size_t Vectors>(std::size_t first_vector) HWY_ATTR {
      in_groups<4, 3, 2, 1>(combination.rows, [&]<std::size_t Rows>(std::size_t first) HWY_ATTR {
        combine_block<Rows, Vectors>(combination, first, StoredSource<Element>{rows}, rows.count,
                                     first_vector * lanes);
      });
    };
    in_groups<block_vectors, 1>(rows.format.channels / lanes, strip);
  });
}

constexpr std::size_t block_keys = block_vectors;

// The channels lie along the lanes, so keys need no transposing. The rows share each conversion.
template <std::size_t Rows, class Element>
HWY_INLINE void dot_block(Matrix queries, StoredSource<Element> keys, std::size_t first_key,
                          Matrix products) {
  Registers<Vector, Rows * block_keys> sums;
  UNROLLED(index, Rows * block_keys) sums[index] = hn::Zero(floats);
  for (std::size_t channel = 0; channel < keys.rows.format.channels; channel += lanes) {
    Registers<Vector, block_keys> values;
    UNROLLED(key, block_keys) values[key] = keys.at(first_key + key, channel);
    UNROLLED(row, Rows) {
      const Vector query = load(queries[row] + channel);
      UNROLLED(key, block_keys) {
        Vector& sum = sums[row * block_keys + key];
        sum = hn::MulAdd(query, values[key], sum);
      }
    }
  }
  auto totals = sums_of_lanes(sums);
  UNROLLED(part, totals.size() / lanes) {
    const Vector total = load(&totals[part * lanes]);
    store(nan_unless_finite(total, total), &totals[part * lanes]);
  }
  UNROLLED(row, Rows)
    std::memcpy(products[row] + first_key, &totals[row * block_keys], block_keys * sizeof(float));
}

void dot_rows(Matrix queries, std::size_t rows, const StoredRows& keys, Matrix products) {
  with_element_of(keys.format.dtype, [&]<class Element>() HWY_ATTR {
    const StoredSource<Element> source{keys};
    for (std::size_t first_key = 0; first_key < padded(keys.count); first_key += block_keys) {
      UNROLLED(key, block_keys) source.prefetch(first_key + key, 0, keys.format.channels);
      in_groups<4, 3, 2, 1>(rows, [&]<std::size_t Rows>(std::size_t first) HWY_ATTR {
        dot_block<Rows>(queries.from_row(first), source, first_key, products.from_row(first));
      });
    }
  });
}
