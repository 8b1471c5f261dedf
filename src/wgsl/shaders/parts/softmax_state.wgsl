// The state of an online softmax, in finite numbers. A row without a visible key has a sum of zero.

const HIDDEN_SCORE = LOWEST_FLOAT;
// The next float up, which is 2^104 away. So a hidden key weighs nothing, even in such a row.
const LEAST_MAXIMUM = -0x1.fffffcp127f;

struct Statistics {
  maximum: f32,
  sum: f32,  // Of exp(score - maximum).
}

const NO_KEYS = Statistics(LEAST_MAXIMUM, 0);

// The difference comes first: a product with a huge score would round by more than exp can take.
// For a hidden score, the factor that exp2 needs would overflow.
fn relative_weight(score: f32, maximum: f32) -> f32 { return exp(score - maximum); }

// Adds the keys of `other`, and returns the factors for the sums of values kept with each of the
// two.
fn absorb(own: ptr<function, Statistics>, other: Statistics) -> vec2f {
  let maximum = max((*own).maximum, other.maximum);
  let factors =
      vec2f(relative_weight((*own).maximum, maximum), relative_weight(other.maximum, maximum));
  *own = Statistics(maximum, (*own).sum * factors.x + other.sum * factors.y);
  return factors;
}

fn normalizer(statistics: Statistics) -> f32 {
  return select(1 / statistics.sum, 0, statistics.sum == 0);
}

fn log_sum_exp_bits(statistics: Statistics) -> u32 {
  return select(bitcast<u32>(statistics.maximum + log(statistics.sum)), MINUS_INFINITY_BITS,
                statistics.sum == 0);
}
