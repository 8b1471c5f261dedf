#include <cfloat>

#include "check/caches.hpp"
#include "check/cases.hpp"
#include "check/masks.hpp"

namespace foveal::check {
namespace {

using core::channel_axis;
using core::head_axis;
using core::token_axis;

constexpr foveal_dtype boolean = FOVEAL_DTYPE_BOOL;

// Its bits are compared exactly.
void summaries(Trial& trial) {
  for (const foveal_dtype dtype : {boolean, f16, bf16, f32}) {
    for (const MaskPattern pattern : mask_patterns) {
      Random& random = trial.random();
      const Shape shape{random.between(1, 2), random.between(1, 3), random.between(1, 13),
                        random.pick({1, 63, 1024, 2051})};
      const Layout layout =
          random.pick({Layout{}, Layout{}, transposed, Layout{.misalignment = 1}});
      const Tensor mask = trial.arena().place(dtype, shape, layout);
      fill_mask(trial, mask, pattern);
      summary_of(trial, mask);
    }
  }
}

void summaries_of_special_values(Trial& trial) {
  for (const auto& [dtype, lowest] :
       {std::pair(f32, -double{FLT_MAX}), {f16, -65504}, {bf16, -0x1.fep127}}) {
    const std::array values{lowest, minus_infinity, -0.0, 0x1p-24, not_a_number, infinity};
    SummarizeMask summarize{
        .mask = trial.tensor(
            dtype, {1, 1, 64 * values.size()},
            [&](const Index& index) { return values.at(static_cast<std::size_t>(index[2] / 64)); }),
        .summary = trial.arena().place(FOVEAL_DTYPE_I32, {1, 1, 1, 1}),
        .packed = true};
    for (const bool adds_lowest : {false, true}) {
      summarize.adds_lowest_mask_value = adds_lowest;
      trial.run(summarize);
      trial.expect_values(summarize.summary, constant(adds_lowest ? 0x3b003d : 0x3b003c));
    }
  }
}

// One recording, whose mask changes. The sizes make a summary worth its pass on a large GPU.
void changing_mask(Trial& trial, std::int64_t queries, std::int64_t keys, foveal_dtype dtype) {
  Attend attend =
      trial.random_attend({.q_heads = 4, .kv_heads = 2, .q_length = queries, .kv_length = keys});
  attend.mask = trial.arena().place(dtype, {1, 1, queries, keys});
  attend.status = trial.integers({0});
  Recording recording = trial.record(attend);
  for (const MaskPattern pattern : mask_patterns) {
    fill_mask(trial, attend.mask, pattern);
    trial.replay(recording, attend);
  }
}

// Head h has the mask's head h mod 2, and likewise the sequences.
void shared_summary(Trial& trial) {
  Attend attend = trial.random_attend(
      {.batch = 4, .q_heads = 4, .kv_heads = 2, .q_length = 9, .kv_length = 1100});
  attend.kv_lengths = trial.integers({1100, 1024, 70, 0});
  for (const Shape& shape :
       {Shape{2, 2, 9, 1100}, {1, 4, 1, 1100}, {4, 1, 9, 1}, {1, 1, 9, 1100}}) {
    attend.mask = trial.arena().place(f16, shape);
    fill_mask(trial, attend.mask,
              shape[1] == 4 ? MaskPattern::nearly_hidden : MaskPattern::scattered);
    attend.mask_summary = summary_of(trial, attend.mask);
    attend.causal = !attend.causal;
    attend.tuning.key_splits = trial.random().pick({1U, 3U});
    trial.run(attend);
  }
}

// With so many queries each head gets tiles of its own.
void mask_per_head(Trial& trial) {
  Attend attend = trial.random_attend(
      {.batch = 2, .q_heads = 6, .kv_heads = 2, .q_length = 140, .kv_length = 700});
  attend.mask = trial.arena().place(f16, {1, 3, 140, 700});
  fill_mask(trial, attend.mask, MaskPattern::scattered);
  attend.mask_factors = trial.tensor(f32, {6}, trial.normal());
  for (const std::uint32_t splits : {1U, 3U}) {
    attend.tuning.key_splits = splits;
    trial.run(attend);
    attend.mask_summary = summary_of(trial, attend.mask);
  }
}

// ggml's form: f32 queries and outputs, a token-major cache, and ALiBi as a factor for each head.
void factors(Trial& trial) {
  const Sizes sizes{.batch = 2, .q_heads = 6, .kv_heads = 2, .q_length = 21, .kv_length = 256};
  Attend attend =
      random_cache(trial, sizes, {.layout = token_major})
          .in(Attend{.q = trial.tensor(f32, {2, 6, 21, 64}, trial.normal(), token_major),
                     .out = trial.arena().place(f32, {2, 6, 21, 64}, token_major)});
  attend.mask = trial.tensor(f16, {1, 3, 21, 256}, [](const Index& index) {
    const std::int64_t ahead = index[channel_axis] - index[token_axis] - 50 * index[head_axis];
    return ahead > 0 ? minus_infinity : static_cast<double>(ahead);
  });
  // No factor shows a hidden key.
  attend.mask_factors = trial.tensor(f32, {6}, listed(0, {0.5, 0.125, 0, -0.01, 1, infinity}));
  trial.run(attend);
  trial.arena().fill(attend.mask, constant(0));
  attend.mask_summary = summary_of(trial, attend.mask);
  trial.run(attend);
}

// Kernels keep scores in a unit that depends on the scale and on a row's size. A mask has its own.
void mask_beside_extreme_rows(Trial& trial) {
  for (const auto& [q_dtype, deviation] : {std::pair(f32, 1e7), {f16, 1e3}}) {
    Attend attend =
        trial.random_attend({.q_heads = 2, .kv_heads = 1, .q_length = 20, .kv_length = 150});
    attend.mask = trial.tensor(f16, {20, 150}, trial.normal(3));
    for (const double scale : {0.125, 0.125 / deviation}) {
      attend.scale = static_cast<float>(scale);
      attend.q = trial.tensor(q_dtype, {1, 2, 20, 64}, [&](const Index& index) {
        const std::array sizes{0.125 / scale, 1e-5, 0.0, 0.01};
        return sizes.at(static_cast<std::size_t>(index[token_axis] % 4)) * trial.random().normal();
      });
      trial.run(attend);
    }
  }
}

void masks_with_options(Trial& trial) {
  Attend attend = cached_attend(
      trial,
      {.batch = 2, .q_heads = 4, .kv_heads = 2, .q_length = 40, .kv_length = 1200, .dtype = i8},
      {.page_size = 16});
  attend.kv_lengths = trial.integers({1200, 333});
  attend.q_lengths = trial.integers({40, 2});
  attend.two_sided_window = {true, 1100, 7};
  attend.softcap = 3;
  attend.mask = trial.arena().place(f16, {2, 1, 40, 1200});
  fill_mask(trial, attend.mask, MaskPattern::wrapped);
  attend.mask_summary = summary_of(trial, attend.mask);
  trial.run(attend);
}

// `most` decides whether the rows become lists, or are only counted.
void promise(Trial& trial, std::int64_t queries, std::int64_t most) {
  constexpr std::int64_t keys = 2500;
  Attend attend = trial.random_attend(
      {.batch = 2, .q_heads = 4, .kv_heads = 2, .q_length = queries, .kv_length = keys});
  attend.kv_lengths = trial.integers({keys, keys - 100});
  attend.mask = trial.arena().place(f16, {2, 1, queries, keys});
  attend.status = trial.integers({0});
  attend.max_visible_keys = most;
  Recording recording = trial.record(attend);
  // Keys past a length do not count. The last query of all has `extra` more than the promise.
  const auto show = [&](std::int64_t extra) {
    const std::vector<std::int64_t> order = trial.random().permutation(keys - 100);
    trial.arena().fill(attend.mask, [&](const Index& index) {
      const auto [sequence, head, query, key] = index;
      if (key >= keys - 100) return sequence == 1 ? 0 : minus_infinity;
      const std::int64_t count =
          sequence == 1 && query == queries - 1 ? most + extra : query % most;
      if (order[static_cast<std::size_t>((key + 7 * query) % (keys - 100))] >= count)
        return minus_infinity;
      return query % 2 == 0 && key % 5 == 0 ? 2.0 : 0.0;
    });
  };
  show(1);
  trial.replay(recording, attend, FOVEAL_FAULT_VISIBLE_KEYS);
  show(0);
  trial.replay(recording, attend);
}

// What the mask shows to other queries of a tile, and whether there is a summary, change no bit.
void invariant_under_masks(Trial& trial) {
  Attend attend =
      trial.random_attend({.q_heads = 4, .kv_heads = 2, .q_length = 24, .kv_length = 1500});
  attend.batch_invariant = true;
  attend.out = trial.arena().place(f32, {1, 4, 24, 64});
  attend.mask = trial.arena().place(f16, {1, 1, 24, 1500});
  for (const std::int64_t queries : {24, 1}) {
    attend.q_lengths = trial.integers({queries});
    const Tensor first_query = narrow(attend.out, token_axis, 0, 1);
    fill_mask(trial, attend.mask, MaskPattern::scattered);
    attend.mask_summary = summary_of(trial, attend.mask);
    trial.run(attend);
    const std::vector<std::byte> bits = trial.arena().bits_of(first_query);
    fill_mask(trial, narrow(attend.mask, token_axis, 1, 24), MaskPattern::nearly_plain);
    attend.mask_summary = {};
    trial.run(attend);
    Trial::expect(bits == trial.arena().bits_of(first_query), "the bits differ");
  }
}

}  // namespace

std::vector<Case> mask_cases() {
  return {
      {"mask/summaries", summaries, false},
      {"mask/special-values", summaries_of_special_values, false},
      {"mask/changing-chunk", [](Trial& trial) { changing_mask(trial, 130, 4500, f16); }},
      {"mask/changing-step", [](Trial& trial) { changing_mask(trial, 1, 40000, boolean); }},
      {"mask/shared-summary", shared_summary},
      {"mask/per-head", mask_per_head},
      {"mask/factors", factors},
      {"mask/extreme-rows", mask_beside_extreme_rows},
      {"mask/with-options", masks_with_options},
      {"mask/invariant", invariant_under_masks},
      {"mask/promise-as-lists", [](Trial& trial) { promise(trial, 11, 37); }},
      {"mask/promise-of-a-step", [](Trial& trial) { promise(trial, 1, 700); }},
      {"mask/promise-counted", [](Trial& trial) { promise(trial, 11, 2000); }},
  };
}

}  // namespace foveal::check
