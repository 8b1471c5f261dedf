// Whatever decides which kernels are compiled is drawn from `signature`, and all else from the
// trial's generator. No draw of the first kind may depend on one of the second.
#include "check/caches.hpp"
#include "check/cases.hpp"
#include "check/masks.hpp"
#include "check/sparse.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

foveal_dtype any_float(Random& random) { return random.pick({f16, f16, bf16, f32}); }

Layout any_layout(Random& signature, Random& random) {
  if (signature.one_in(8))
    return random.pick({transposed, Layout{.row_gap = 3, .misalignment = 1}});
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

// Most are a few rows over a few keys, but some cross the edges of tiles.
Sizes tiny_sizes(Random& signature, Random& random) {
  Sizes sizes{.batch = random.between(1, 2),
              .kv_heads = signature.between(1, 2),
              .dtype = any_float(signature)};
  sizes.q_heads = sizes.kv_heads * signature.pick({1, 1, 2, 3, 7});
  sizes.q_length = random.between(1, random.one_in(32) ? 40 : 3);
  sizes.kv_length = random.between(1, random.one_in(32) ? 200 : 12);
  sizes.head_dim = signature.one_in(3) ? signature.between(1, 40) : signature.pick({8, 16, 32, 64});
  sizes.value_dim = signature.one_in(5) ? signature.between(1, 40) : sizes.head_dim;
  return sizes;
}

Tensor any_integers(Trial& trial, std::int64_t count, std::int64_t lowest, std::int64_t highest) {
  return trial.tensor(FOVEAL_DTYPE_I32, {count},
                      [&](const Index&) { return trial.random().between(lowest, highest); });
}

void add_any_positions(Trial& trial, Random& signature, const Sizes& sizes,
                       std::int64_t widest_window, Attend& attend) {
  Random& random = trial.random();
  attend.causal = !signature.one_in(3);
  if (attend.causal && signature.one_in(3)) attend.window = random.between(1, widest_window);
  if (attend.window == 0 && signature.one_in(4))
    attend.two_sided_window = {true, random.between(0, widest_window),
                               random.between(-1, widest_window)};
  if (signature.one_in(4)) {
    const Shape shape{random.pick({std::int64_t{1}, sizes.batch}), sizes.q_length, 2};
    attend.key_ranges = random_key_ranges(trial, shape, sizes.kv_length);
  }
  if (signature.one_in(3)) attend.kv_lengths = any_integers(trial, sizes.batch, 0, sizes.kv_length);
  if (signature.one_in(3)) attend.q_lengths = any_integers(trial, sizes.batch, 0, sizes.q_length);
  if (signature.one_in(4)) {
    attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
    attend.query_offsets = any_integers(trial, sizes.batch, -10, sizes.kv_length);
  }
}

void add_any_score_terms(Trial& trial, Random& signature, const Sizes& sizes, Attend& attend) {
  Random& random = trial.random();
  if (signature.one_in(5)) attend.softcap = random.pick({1.0F, 30.0F});
  if (signature.one_in(5))
    attend.sinks = trial.tensor(any_float(signature), {sizes.q_heads}, trial.normal(2));
  if (signature.one_in(5)) {
    attend.alibi_slopes = trial.tensor(any_float(signature), {sizes.q_heads}, [&](const Index&) {
      return random.pick({0.002, 0.02, 0.05});
    });
  }
}

void add_any_mask(Trial& trial, Random& signature, const Sizes& sizes, Attend& attend) {
  Random& random = trial.random();
  Shape shape{sizes.batch, sizes.q_heads, sizes.q_length, sizes.kv_length};
  for (std::int64_t& size : shape) size = random.one_in(3) ? 1 : size;
  if (random.one_in(4)) shape[core::head_axis] = sizes.kv_heads;
  const foveal_dtype dtype = signature.pick({FOVEAL_DTYPE_BOOL, FOVEAL_DTYPE_BOOL, f32, f16, bf16});
  const double hidden = dtype == FOVEAL_DTYPE_BOOL ? 0 : minus_infinity;
  const auto value = [&](const Index&) { return random.one_in(4) ? hidden : random.normal(); };
  attend.mask = trial.tensor(dtype, shape, value, any_layout(signature, random));
  if (!random.one_in(3))
    fill_mask(trial, attend.mask, mask_patterns.at(static_cast<std::size_t>(random.between(0, 3))));
  if (dtype != FOVEAL_DTYPE_BOOL && signature.one_in(3))
    attend.mask_factors = trial.tensor(any_float(signature), {sizes.q_heads}, trial.normal(0.5));
  if (signature.one_in(2)) attend.mask_summary = summary_of(trial, attend.mask);
}

// For queries up to `length`.
Blocks maybe_blocks(Trial& trial, Random& signature, const Sizes& sizes, std::int64_t length) {
  Random& random = trial.random();
  if (!signature.one_in(3)) return {};
  const std::int64_t layouts = signature.pick({std::int64_t{1}, std::int64_t{2}, sizes.q_heads});
  const std::uint32_t block_size = signature.pick({16U, 32U, 64U, 128U});
  return random_blocks(trial, layouts, length, block_size, random.between(1, 4));
}

// The most that is drawn for the other sizes.
struct Bounds {
  std::int64_t window, indices, step_batch;
};

void random_attend(Trial& trial, Random& signature, const Sizes& sizes, const Bounds& bounds) {
  Random& random = trial.random();
  const auto [batch, q_heads, kv_heads, q_length, kv_length, head_dim, value_dim, cache_dtype,
              value_dtype] = sizes;
  const auto mostly_alike = [&] {
    return signature.one_in(4) ? any_float(signature) : sizes.dtype;
  };
  // Each draw is a statement of its own, as arguments are evaluated in no fixed order.
  const auto input = [&](foveal_dtype dtype, const Shape& shape) {
    return trial.tensor(dtype, shape, trial.normal(), any_layout(signature, random));
  };
  const Shape rows{batch, q_heads, q_length, value_dim};
  Attend attend{.q = input(mostly_alike(), {batch, q_heads, q_length, head_dim}),
                .k = input(cache_dtype, {batch, kv_heads, kv_length, head_dim}),
                .v = input(cache_dtype, {batch, kv_heads, kv_length, value_dim}),
                .out = input(mostly_alike(), rows),
                .lse = input(f32, {batch, q_heads, q_length})};
  if (signature.one_in(5)) attend.gate = input(any_float(signature), rows);
  add_any_positions(trial, signature, sizes, bounds.window, attend);
  add_any_score_terms(trial, signature, sizes, attend);
  if (signature.one_in(3)) add_any_mask(trial, signature, sizes, attend);
  attend.tuning.key_splits = random.pick({0U, 0U, 1U, 2U, 5U});
  attend.blocks = maybe_blocks(trial, signature, sizes, kv_length + q_length);
  if (attend.blocks.block_size == 0 && signature.one_in(3)) {
    const Shape lists{batch, signature.pick({std::int64_t{1}, kv_heads}), q_length,
                      random.between(1, bounds.indices)};
    attend.indices = random_indices(trial, lists, kv_length + 3);
  }
  trial.run(attend);
}

// Of those that `append` writes.
Sizes in_any_formats(Random& signature, Sizes sizes) {
  const std::span formats = core::cache_formats();
  const auto any_format = [&]() -> const core::CacheFormat& {
    const core::CacheFormat& format =
        formats[static_cast<std::size_t>(signature.between(0, std::ssize(formats) - 1))];
    return format.can_append ? format : core::cache_format(i8);
  };
  const core::CacheFormat& keys = any_format();
  const core::CacheFormat& values = signature.one_in(2) ? keys : any_format();
  sizes.dtype = keys.dtype;
  sizes.value_dtype = values.dtype;
  sizes.head_dim = core::round_up<std::int64_t>(sizes.head_dim, keys.block_channels);
  sizes.value_dim = core::round_up<std::int64_t>(sizes.value_dim, values.block_channels);
  return sizes;
}

// A serving engine's step: append to a cache of any kind, then attend, on a packed or padded batch.
void random_step(Trial& trial, Random& signature, Sizes sizes, const Bounds& bounds) {
  Random& random = trial.random();
  const foveal_dtype dtype = sizes.dtype;
  sizes.batch = random.between(1, bounds.step_batch);
  sizes.kv_length += sizes.q_length;
  if (!signature.one_in(3)) sizes = in_any_formats(signature, sizes);
  auto kind =
      signature.pick<CacheKind>({{}, {.is_ring = true}, {.page_size = 2}, {.page_size = 16}});
  kind.layout = any_layout(signature, random);
  const CacheTensors cache = random_cache(trial, sizes, kind);

  const std::int64_t most_keys = kind.is_ring ? 3 * sizes.kv_length : sizes.kv_length;
  std::vector<std::int64_t> q_lengths;
  std::vector<std::int64_t> kv_lengths;
  std::vector<std::int64_t> starts{0};
  for (std::int64_t sequence = 0; sequence < sizes.batch; ++sequence) {
    q_lengths.push_back(random.between(0, random.pick({std::int64_t{1}, sizes.q_length})));
    kv_lengths.push_back(random.between(q_lengths.back(), most_keys));
    starts.push_back(starts.back() + q_lengths.back());
  }
  const bool is_packed = signature.one_in(2);
  const auto rows = [&](std::int64_t heads, std::int64_t channels) {
    const Shape shape = is_packed ? Shape{1, heads, starts.back(), channels}
                                  : Shape{sizes.batch, heads, sizes.q_length, channels};
    const Tensor made = trial.tensor(dtype, shape, trial.normal(), any_layout(signature, random));
    return is_packed ? packed(made) : made;
  };
  Append append = cache.in(Append{.k = rows(sizes.kv_heads, sizes.head_dim),
                                  .v = rows(sizes.kv_heads, sizes.value_dim),
                                  .kv_lengths = trial.integers(kv_lengths),
                                  .q_lengths = is_packed ? Tensor{} : trial.integers(q_lengths),
                                  .q_starts = is_packed ? trial.integers(starts) : Tensor{},
                                  .q = rows(sizes.q_heads, sizes.head_dim),
                                  .q_out = rows(sizes.q_heads, sizes.head_dim)});
  if (signature.one_in(2))
    append.k_norm.weight = trial.tensor(any_float(signature), {sizes.head_dim}, trial.normal());
  if (sizes.head_dim > 1 && !signature.one_in(4)) {
    append.rotary = rotary_tables(trial, most_keys, random.between(1, sizes.head_dim / 2));
    append.rotary.interleaved = random.one_in(2);
  }
  trial.run(append);

  const std::int64_t widest_window = sizes.kv_length - sizes.q_length + 1;
  trial.run(cache.in(
      Attend{.q = append.q_out,
             .out = rows(sizes.q_heads, sizes.value_dim),
             .causal = true,
             .window = kind.is_ring || signature.one_in(3) ? random.between(1, widest_window) : 0,
             .blocks = maybe_blocks(trial, signature, sizes, most_keys),
             .kv_lengths = append.kv_lengths,
             .q_lengths = append.q_lengths,
             .q_starts = append.q_starts,
             .batch_invariant = signature.one_in(3),
             .tuning = {.key_splits = random.pick({0U, 0U, 0U, 3U})}}));
}

void random_call(Trial& trial, std::uint64_t number, Random& signature, const Sizes& sizes,
                 const Bounds& bounds) {
  if (number % 2 == 0) {
    random_step(trial, signature, sizes, bounds);
  } else {
    random_attend(trial, signature, sizes, bounds);
  }
}

}  // namespace

Case random_case(std::uint64_t seed) {
  return {core::format("random/{}", seed), [seed](Trial& trial) {
            Random& random = trial.random() = Random(seed);
            const Sizes sizes = any_sizes(random);
            random_call(trial, seed, random, sizes,
                        {.window = 100, .indices = 150, .step_batch = 6});
          }};
}

Case sweep_case(std::uint64_t seed) {
  return {core::format("sweep/{}", seed), [seed](Trial& trial) {
            const std::uint64_t number = seed / seeds_per_signature;
            Random signature(~number);
            const Sizes sizes = tiny_sizes(signature, trial.random() = Random(seed));
            random_call(trial, number, signature, sizes,
                        {.window = 16, .indices = 20, .step_batch = 3});
          }};
}

}  // namespace foveal::check
