#include <limits>

#include "check/cases.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

foveal_dtype any_float(Random& random) { return random.pick({f16, f16, bf16, f32}); }

Layout any_layout(Random& random) {
  if (random.one_in(8)) return random.pick({transposed, Layout{.row_gap = 3, .misalignment = 1}});
  return random.pick({Layout{}, token_major, Layout{.row_gap = 8, .reverses_tokens = true}});
}

Sizes any_sizes(Random& random) {
  Sizes sizes{
      .batch = random.between(1, 3), .kv_heads = random.between(1, 3), .dtype = any_float(random)};
  sizes.q_heads = sizes.kv_heads * random.pick({1, 2, 3, 7});
  sizes.q_length = random.between(1, random.pick({4, 60}));
  sizes.kv_length = random.between(1, random.pick({40, 400}));
  sizes.head_dim =
      random.one_in(3) ? random.between(1, random.pick({100, 576})) : random.pick({64, 128});
  sizes.value_dim = random.one_in(5) ? random.between(1, 200) : sizes.head_dim;
  return sizes;
}

Tensor any_integers(Trial& trial, std::int64_t count, std::int64_t lowest, std::int64_t highest) {
  return trial.tensor(FOVEAL_DTYPE_I32, {count},
                      [&](const Index&) { return trial.random().between(lowest, highest); });
}

void add_any_positions(Trial& trial, const Sizes& sizes, Attend& attend) {
  Random& random = trial.random();
  attend.causal = !random.one_in(3);
  if (attend.causal && random.one_in(3)) attend.window = random.between(1, 100);
  if (random.one_in(3)) attend.kv_lengths = any_integers(trial, sizes.batch, 0, sizes.kv_length);
  if (random.one_in(3)) attend.q_lengths = any_integers(trial, sizes.batch, 0, sizes.q_length);
  if (random.one_in(4)) {
    attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
    attend.query_offsets = any_integers(trial, sizes.batch, -10, sizes.kv_length);
  }
}

void add_any_score_terms(Trial& trial, const Sizes& sizes, Attend& attend) {
  Random& random = trial.random();
  if (random.one_in(5)) attend.softcap = random.pick({1.0F, 30.0F});
  if (random.one_in(5))
    attend.sinks = trial.tensor(any_float(random), {sizes.q_heads}, trial.normal(2));
  if (random.one_in(5)) {
    attend.alibi_slopes = trial.tensor(any_float(random), {sizes.q_heads}, [&](const Index&) {
      return random.pick({0.002, 0.02, 0.05});
    });
  }
  if (!random.one_in(4)) return;
  Shape shape{sizes.batch, sizes.q_heads, sizes.q_length, sizes.kv_length};
  for (std::int64_t& size : shape) size = random.one_in(3) ? 1 : size;
  const foveal_dtype dtype = random.pick({FOVEAL_DTYPE_BOOL, FOVEAL_DTYPE_BOOL, f32, f16, bf16});
  const double hidden = dtype == FOVEAL_DTYPE_BOOL ? 0 : -std::numeric_limits<double>::infinity();
  attend.mask = trial.tensor(
      dtype, shape, [&](const Index&) { return random.one_in(4) ? hidden : random.normal(); },
      any_layout(random));
}

void random_attend(Trial& trial) {
  Random& random = trial.random();
  const Sizes sizes = any_sizes(random);
  const auto [batch, q_heads, kv_heads, q_length, kv_length, head_dim, value_dim, cache_dtype] =
      sizes;
  const auto mostly_alike = [&] { return random.one_in(4) ? any_float(random) : sizes.dtype; };
  // Each draw is a statement of its own, as arguments are evaluated in no fixed order.
  const auto input = [&](foveal_dtype dtype, const Shape& shape) {
    return trial.tensor(dtype, shape, trial.normal(), any_layout(random));
  };
  const Shape rows{batch, q_heads, q_length, value_dim};
  Attend attend{.q = input(mostly_alike(), {batch, q_heads, q_length, head_dim}),
                .k = input(cache_dtype, {batch, kv_heads, kv_length, head_dim}),
                .v = input(cache_dtype, {batch, kv_heads, kv_length, value_dim}),
                .out = input(mostly_alike(), rows),
                .lse = input(f32, {batch, q_heads, q_length})};
  if (random.one_in(5)) attend.gate = input(any_float(random), rows);
  add_any_positions(trial, sizes, attend);
  add_any_score_terms(trial, sizes, attend);
  attend.tuning.key_splits = random.pick({0U, 0U, 1U, 2U, 5U});
  trial.run(attend);
}

}  // namespace

Case random_case(std::uint64_t seed) {
  return {core::format("random/{}", seed), [seed](Trial& trial) {
            trial.random() = Random(seed);
            random_attend(trial);
          }};
}

}  // namespace foveal::check
