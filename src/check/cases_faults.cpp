#include <array>
#include <cmath>
#include <numbers>

#include "check/cases.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

using core::channel_axis;
using core::head_axis;
using core::sequence_axis;
using core::token_axis;

void hidden_tiles(Trial& trial) {
  Attend windowed = trial.mean_attend({.kv_length = 512}, counting(token_axis));
  Attend masked = windowed;
  masked.mask =
      trial.tensor(FOVEAL_DTYPE_BOOL, {512}, [](const Index& index) { return index[0] >= 448; });
  windowed.causal = true;
  windowed.window = 64;
  for (const Attend& attend : {masked, windowed}) {
    trial.run(attend);
    trial.expect_values(attend.out, constant(479.5));
  }
}

void query_with_no_key(Trial& trial) {
  Attend attend = trial.mean_attend({.q_length = 5, .kv_length = 3}, counting(token_axis, 1));
  attend.causal = true;
  trial.run(attend);
  trial.expect_values(attend.out, listed(token_axis, {0, 0, 1, 1.5, 2}));
  trial.expect_values(attend.lse, listed(token_axis, {minus_infinity, minus_infinity, 0,
                                                      std::numbers::ln2, std::log(3)}));
}

void stale_cache(Trial& trial) {
  Attend attend = trial.mean_attend({.batch = 2, .kv_length = 128}, counting(token_axis, 1));
  attend.kv_lengths = trial.integers({1, 33});
  for (const Tensor& cache : {attend.k, attend.v}) {
    trial.arena().fill(narrow(narrow(cache, sequence_axis, 0, 1), token_axis, 1, 128),
                       constant(not_a_number));
    trial.arena().fill(narrow(cache, token_axis, 33, 128), constant(not_a_number));
  }
  trial.run(attend);
  trial.expect_values(attend.out, listed(sequence_axis, {1, 17}));
}

void masked_keys_leak(Trial& trial) {
  Attend attend = trial.random_attend({.kv_length = 256});
  attend.mask = trial.tensor(FOVEAL_DTYPE_BOOL, {256},
                             [](const Index& index) { return index[0] < 100 || index[0] >= 110; });
  const auto result_with = [&](double hidden_value) {
    for (const Tensor& cache : {attend.k, attend.v})
      trial.arena().fill(narrow(cache, token_axis, 100, 110), constant(hidden_value));
    trial.run(attend);
    return trial.arena().bits_of(attend.out);
  };
  const std::vector<std::byte> with_zeros = result_with(0);
  Trial::expect(with_zeros == result_with(60000), "masked keys changed the result");
}

void score_overflow(Trial& trial) {
  const Attend attend =
      trial.mean_attend({.kv_length = 2, .head_dim = 128}, listed(token_axis, {1, 3}));
  // The last two are the largest products that f16 can make, of either sign.
  for (const auto [query, key, lesser_key, result] :
       {std::array{256., 256., 255., 1.}, {65504, 65504, 65472, 1}, {-65504, 65504, 65472, 3}}) {
    trial.arena().fill(attend.q, constant(query));
    trial.arena().fill(attend.k, listed(token_axis, {key, lesser_key}));
    trial.run(attend);
    trial.expect_values(attend.out, constant(result));
  }
}

void sum_overflow(Trial& trial) {
  const Attend large_values = trial.mean_attend({.kv_length = 4096}, constant(1000));
  trial.run(large_values);
  trial.expect_values(large_values.out, constant(1000));

  Attend many_keys = trial.mean_attend({.kv_length = 70000}, constant(1));
  for (const std::uint32_t key_splits : {0U, 1U}) {
    many_keys.tuning.key_splits = key_splits;
    trial.run(many_keys);
    trial.expect_values(many_keys.out, constant(1));
  }
}

void large_values(Trial& trial, std::int64_t head_dim) {
  Attend attend = trial.random_attend({.q_length = 65, .kv_length = 65, .head_dim = head_dim});
  for (const Tensor& input : {attend.q, attend.k, attend.v})
    trial.arena().fill(input, trial.normal(100));
  attend.causal = true;
  trial.run(attend, {.tolerance = 2e-2});
}

void window_off_by_one(Trial& trial) {
  Attend attend = trial.mean_attend({.q_length = 8, .kv_length = 8}, counting(token_axis));
  attend.causal = true;
  attend.window = 3;
  trial.run(attend);
  trial.expect_values(attend.out, listed(token_axis, {0, 0.5, 1, 2, 3, 4, 5, 6}));
}

void causal_corner(Trial& trial) {
  Attend attend = trial.mean_attend({.q_length = 2, .kv_length = 4}, counting(token_axis));
  attend.causal = true;
  trial.run(attend);
  trial.expect_values(attend.out, listed(token_axis, {1, 1.5}));
  attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
  trial.run(attend);
  trial.expect_values(attend.out, listed(token_axis, {0, 0.5}));
}

void odd_head_size(Trial& trial, std::int64_t head_dim) {
  const Attend attend =
      trial.mean_attend({.kv_length = 130, .head_dim = head_dim}, counting(channel_axis));
  trial.run(attend);
  trial.expect_values(attend.out, counting(channel_axis));
  // A query of zeros would forgive a mix-up of K's channels.
  trial.run(trial.random_attend({.q_length = 3, .kv_length = 130, .head_dim = head_dim}));
}

void odd_group_size(Trial& trial, std::int64_t q_heads, std::int64_t kv_heads) {
  const Attend attend = trial.mean_attend(
      {.q_heads = q_heads, .kv_heads = kv_heads, .kv_length = 5}, counting(head_axis, 1));
  trial.run(attend);
  trial.expect_values(
      attend.out, [&](const Index& index) { return index[head_axis] * kv_heads / q_heads + 1; });
}

// All cases keep their tensors in one buffer; here V is also a part of K.
void values_inside_keys(Trial& trial) {
  Attend attend = trial.random_attend(
      {.q_heads = 16, .q_length = 2, .kv_length = 70, .head_dim = 576, .value_dim = 512});
  attend.v = narrow(attend.k, channel_axis, 0, 512);
  trial.run(attend);
}

void subgroup_width(Trial& trial) {
  const Attend attend = trial.mean_attend(
      {.kv_length = 1024, .head_dim = 128},
      [](const Index& index) { return index[token_axis] % 128 == index[channel_axis]; });
  trial.run(attend);
  trial.expect_values(attend.out, constant(1.0 / 128));
}

void replay(Trial& trial) {
  Attend attend = trial.mean_attend({.kv_length = 4097, .dtype = f32}, counting(token_axis));
  attend.kv_lengths = trial.integers({1});
  Recording recording = trial.record(attend);
  for (const auto& [length, mean] : {std::pair(257, 128), {4097, 2048}, {3, 1}}) {
    trial.arena().fill(attend.kv_lengths, constant(length));
    trial.execute(recording, attend);
    trial.compare(attend);
    trial.expect_values(attend.out, constant(mean));
  }
}

void trusted_lengths(Trial& trial) {
  Attend attend = trial.random_attend({.q_length = 2, .kv_length = 192});
  attend.causal = true;
  attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
  attend.kv_lengths = trial.integers({130});
  attend.q_lengths = trial.integers({2});
  attend.query_offsets = trial.integers({128});
  attend.status = trial.integers({0});
  Recording recording = trial.record(attend);
  const auto status_with = [&](const Tensor& numbers, double value) {
    const double good_value = trial.arena().at(numbers, {});
    trial.arena().fill(numbers, constant(value));
    trial.arena().fill(attend.status, constant(0));
    trial.execute(recording, attend);
    trial.arena().fill(numbers, constant(good_value));
    return trial.arena().at(attend.status, {});
  };
  const auto expect_fault = [&](const Tensor& numbers, std::initializer_list<double> values,
                                int fault) {
    for (const double value : values)
      Trial::expect(status_with(numbers, value) == fault,
                    core::format("{} was not reported", value));
  };
  expect_fault(attend.kv_lengths, {-1, 193, 0x1p31 - 1}, FOVEAL_FAULT_KV_LENGTH);
  expect_fault(attend.q_lengths, {-1, 3}, FOVEAL_FAULT_Q_LENGTH);
  expect_fault(attend.query_offsets, {-0x1p31, 0x1p31 - 1}, FOVEAL_FAULT_QUERY_OFFSET);
  Trial::expect(status_with(attend.kv_lengths, 130) == 0, "a good call reported a fault");
  trial.compare(attend);
}

// One key far above a long tail, which as a whole still outweighs the tolerance.
void long_tail(Trial& trial) {
  Attend attend = trial.mean_attend(
      {.kv_length = 32768}, [](const Index& index) { return index[token_axis] == 0 ? 0 : 1000; });
  trial.arena().fill(attend.q, constant(1));
  trial.arena().fill(narrow(attend.k, token_axis, 0, 1), constant(3.25));
  attend.tuning.key_splits = 1;
  trial.run(attend, {.value_scale = 0});
}

void rounding_in_a_long_sum(Trial& trial) {
  Attend attend = trial.mean_attend({.kv_length = 32768, .dtype = f32}, constant(0.1));
  attend.tuning.key_splits = 1;
  trial.run(attend);
}

void alibi_far_from_the_keys(Trial& trial) {
  Attend attend =
      trial.random_attend({.q_heads = 2, .q_length = 3, .kv_length = 256, .dtype = f32});
  attend.alibi_slopes = trial.tensor(f32, {2}, listed(0, {0.5, 0x1p-16}));
  attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
  attend.kv_lengths = trial.integers({200});
  attend.sinks = trial.tensor(f32, {2}, listed(0, {minus_infinity, 1}));
  for (const auto& [offset, key_splits] : {std::pair(131072, 1U), {131072, 2U}, {-131072, 2U}}) {
    attend.query_offset = offset;
    attend.tuning.key_splits = key_splits;
    trial.run(attend);
  }
}

void query_outside_f16(Trial& trial) {
  Attend attend = trial.random_attend({.q_heads = 2, .q_length = 9, .kv_length = 70});
  for (const double deviation : {1e9, 1e-12}) {
    attend.q = trial.tensor(f32, {1, 2, 9, 64}, trial.normal(deviation));
    attend.scale = static_cast<float>(0.125 / deviation);
    trial.run(attend);
  }
}

void bf16_outside_f16(Trial& trial) {
  const Attend attend = trial.random_attend({.q_length = 9, .kv_length = 70, .dtype = bf16});
  trial.arena().fill(attend.q, trial.normal(1e12));
  trial.arena().fill(attend.k, trial.normal(1e-12));
  trial.arena().fill(attend.v, trial.normal(1e20));
  trial.run(attend, {.value_scale = 1e20});
}

void small_values(Trial& trial) {
  const Attend attend = trial.random_attend({.q_length = 9, .kv_length = 200});
  trial.arena().fill(attend.v, trial.normal(0.001));
  trial.run(attend, {.value_scale = 0.001});
}

// Beside such scores the splits' sums are too small to show in a log-sum-exp.
void splits_of_huge_scores(Trial& trial) {
  Attend attend = trial.mean_attend({.kv_length = 300}, counting(token_axis));
  trial.arena().fill(attend.q, constant(-1024));
  trial.arena().fill(attend.k, constant(1024));
  attend.tuning.key_splits = 2;
  trial.run(attend);
  trial.expect_values(attend.out, constant(149.5));
}

// A kernel may let its maximum lag behind such scores, but not until an f16 weight overflows.
void creeping_scores(Trial& trial) {
  Attend attend = trial.random_attend({.q_length = 40, .kv_length = 200, .head_dim = 256});
  trial.arena().fill(attend.q, counting(token_axis));
  trial.arena().fill(attend.k, counting(token_axis));
  attend.scale = 0x1p-15F;
  trial.run(attend);
}

// Weights that were rounded up must not take the mean to infinity.
void largest_values(Trial& trial) {
  constexpr double largest_f16 = 65504;
  const Attend attend = trial.random_attend({.q_length = 300, .kv_length = 2});
  trial.arena().fill(attend.v, constant(-largest_f16));
  trial.run(attend, {.value_scale = largest_f16});
}

}  // namespace

std::vector<Case> fault_cases() {
  std::vector<Case> cases{
      {"fault/hidden-tiles", hidden_tiles},
      {"fault/query-with-no-key", query_with_no_key},
      {"fault/stale-cache", stale_cache},
      {"fault/masked-keys-leak", masked_keys_leak},
      {"fault/score-overflow", score_overflow},
      {"fault/sum-overflow", sum_overflow},
      {"fault/window-off-by-one", window_off_by_one},
      {"fault/causal-corner", causal_corner},
      {"fault/values-inside-keys", values_inside_keys},
      {"fault/subgroup-width", subgroup_width},
      {"fault/replay", replay},
      {"fault/trusted-lengths", trusted_lengths},
      {"fault/long-tail", long_tail},
      {"fault/rounding-in-a-long-sum", rounding_in_a_long_sum},
      {"fault/alibi-far-from-the-keys", alibi_far_from_the_keys},
      {"fault/query-outside-f16", query_outside_f16},
      {"fault/bf16-outside-f16", bf16_outside_f16},
      {"fault/small-values", small_values},
      {"fault/splits-of-huge-scores", splits_of_huge_scores},
      {"fault/creeping-scores", creeping_scores},
      {"fault/largest-values", largest_values},
  };
  for (const int size : {64, 128, 192, 256, 512}) {
    cases.push_back({core::format("fault/large-values-{}", size),
                     [=](Trial& trial) { large_values(trial, size); }});
  }
  for (const int size : {8, 40, 72, 80, 88, 96, 256, 512}) {
    cases.push_back({core::format("fault/head-size-{}", size),
                     [=](Trial& trial) { odd_head_size(trial, size); }});
  }
  for (const auto& heads : {std::pair(9, 3), {28, 4}, {24, 2}, {142, 2}}) {
    cases.push_back({core::format("fault/heads-{}-over-{}", heads.first, heads.second),
                     [=](Trial& trial) { odd_group_size(trial, heads.first, heads.second); }});
  }
  return cases;
}

}  // namespace foveal::check
