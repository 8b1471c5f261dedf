// The state of an online softmax. A row without a visible key has a sum of zero; its maximum stays
// finite, so that no difference of infinities can arise.

struct Statistics {
  float maximum;
  float sum;  // Of exp(score - maximum).
};

const Statistics NO_KEYS = Statistics(LOWEST_FLOAT, 0.0);

// The difference comes first: a product with a huge score would round by more than exp can take.
float relative_weight(float score, float maximum) { return exp2((score - maximum) * LOG2_E); }

// Adds the keys of `other`, and returns the factors for the sums of values kept with each of the
// two.
vec2 absorb(inout Statistics own, Statistics other) {
  float maximum = max(own.maximum, other.maximum);
  vec2 factors =
      vec2(relative_weight(own.maximum, maximum), relative_weight(other.maximum, maximum));
  own = Statistics(maximum, own.sum * factors.x + other.sum * factors.y);
  return factors;
}

// One chunk of a row, over some of its keys.
struct ChunkSums {
  Statistics statistics;
  Chunk values;
};

void raise_to(float maximum, inout ChunkSums sums) {
  float factor = relative_weight(sums.statistics.maximum, maximum);
  sums = ChunkSums(Statistics(maximum, sums.statistics.sum * factor), sums.values * factor);
}

// The maximum of `sums` has to be the larger.
void add_below(ChunkSums other, inout ChunkSums sums) {
  float factor = relative_weight(other.statistics.maximum, sums.statistics.maximum);
  sums.statistics.sum += other.statistics.sum * factor;
  sums.values += other.values * factor;
}

float normalizer(Statistics statistics) { return statistics.sum == 0 ? 0 : 1 / statistics.sum; }

float log_sum_exp(Statistics statistics) {
  return statistics.sum == 0 ? MINUS_INFINITY : statistics.maximum + log(statistics.sum);
}
