#include "check/caches.hpp"
#include "check/cases.hpp"
#include "check/sparse.hpp"

namespace foveal::check {
namespace {

using core::token_axis;

constexpr Sizes ranged{.batch = 2, .q_heads = 4, .kv_heads = 2, .q_length = 70, .kv_length = 300};

void known_windows(Trial& trial) {
  Attend attend = trial.mean_attend({.q_length = 5, .kv_length = 5}, counting(token_axis));
  const auto expect_means = [&](std::int64_t left, std::int64_t right,
                                const std::vector<double>& means) {
    attend.two_sided_window = {true, left, right};
    trial.run(attend);
    trial.expect_values(attend.out, listed(token_axis, means));
  };
  expect_means(1, 2, {1, 1.5, 2.5, 3, 3.5});
  expect_means(0, -1, {2, 2.5, 3, 3.5, 4});
  expect_means(-1, 1, {0.5, 1, 1.5, 2, 2});
  attend.causal = true;
  expect_means(1, 2, {0, 0.5, 1.5, 2.5, 3.5});
}

void two_sided_windows(Trial& trial) {
  Attend attend = trial.random_attend(ranged);
  attend.kv_lengths = trial.integers({300, 45});
  for (const auto& [left, right] : {std::pair<std::int64_t, std::int64_t>(64, 63),
                                    {0, 0},
                                    {-1, 20},
                                    {9, -1},
                                    {1LL << 62U, 1LL << 62U}}) {
    attend.two_sided_window = {true, left, right};
    attend.tuning.key_splits = trial.random().pick({1U, 3U});
    trial.run(attend);
  }
  attend.two_sided_window = {true, 30, 100};
  attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
  attend.query_offsets = trial.integers({290, -120});
  trial.run(attend);
}

// Streaming speech looks ahead within a chunk.
void window_over_a_ring(Trial& trial) {
  Attend attend = cached_attend(trial, ranged, {.is_ring = true});
  attend.kv_lengths = trial.integers({7001, 90});
  attend.two_sided_window = {true, 230, 15};
  trial.run(attend);
}

// The ranges of real models, and one recording for them all.
void ranges_of_models(Trial& trial) {
  Attend attend = trial.random_attend(ranged);
  attend.key_ranges =
      trial.arena().place(FOVEAL_DTYPE_I32, {2, 70, 2}, {.axis_order = {2, 1, 0, 3}});
  attend.status = trial.integers({0});
  Recording recording = trial.record(attend);
  const auto replay_with = [&](auto range_at) {
    trial.arena().fill(attend.key_ranges, [&](const Index& index) {
      const core::KeyRange range = range_at(230 + index[1]);
      return static_cast<double>(index[2] == 0 ? range.begin : range.end);
    });
    trial.replay(recording, attend);
  };
  using Range = core::KeyRange;
  replay_with([](auto at) { return Range{0, at >= 240 && at < 281 ? 281 : at + 1}; });  // An image.
  replay_with([](auto at) { return Range{at / 64 * 64, at + 1}; });                     // Chunks.
  replay_with([](auto at) { return Range{0, at / 4}; });  // Compressed keys.
  replay_with([](auto at) { return at == 263 ? Range{17, 18} : Range{at, at}; });
  replay_with([](auto) { return Range{200, 100}; });
}

// Any two numbers are a range, and none leads outside the keys.
void trusted_ranges(Trial& trial) {
  Attend attend = trial.mean_attend({.q_length = 6, .kv_length = 9}, [](const Index& index) {
    return index[token_axis] < 7 ? static_cast<double>(index[token_axis]) : not_a_number;
  });
  attend.kv_lengths = trial.integers({7});
  constexpr double most = 0x1p31 - 1;
  const std::array begins{-0x1p31, 4.0, most, -5.0, most, 7.0};
  const std::array ends{most, most, most, 3.0, -0x1p31, 9.0};
  attend.key_ranges = trial.tensor(FOVEAL_DTYPE_I32, {1, 6, 2}, [&](const Index& index) {
    return (index[2] == 0 ? begins : ends).at(static_cast<std::size_t>(index[1]));
  });
  trial.run(attend);
  trial.expect_values(attend.out, listed(token_axis, {3, 5, 0, 1, 0, 0}));
}

void ranges_with_options(Trial& trial) {
  Attend attend = cached_attend(trial, ranged, {.page_size = 16});
  attend.kv_lengths = trial.integers({300, 170});
  attend.q_lengths = trial.integers({70, 3});
  attend.key_ranges = random_key_ranges(trial, {1, 70, 2}, 300);
  attend.causal = true;
  attend.window = 200;
  for (const std::uint32_t key_splits : {1U, 3U}) {
    attend.tuning.key_splits = key_splits;
    trial.run(attend);
  }
}

void ranges_in_sparse_patterns(Trial& trial) {
  Attend attend = trial.random_attend(ranged);
  attend.key_ranges = random_key_ranges(trial, {2, 70, 2}, 300);
  attend.blocks = random_blocks(trial, 1, 300, 32, 2);
  trial.run(attend);
  attend.blocks = {};
  attend.indices = random_indices(trial, {2, 1, 70, 90}, 300);
  trial.run(attend);
}

// Keys that belong to no sequence lie before and after, and are NaN.
Attend packed_keys(Trial& trial) {
  const auto keys = [&] {
    return trial.tensor(f16, {260, 2, 64}, [&](const Index& index) {
      return index[0] < 2 || index[0] >= 257 ? not_a_number : trial.random().normal();
    });
  };
  return {.q = trial.tensor(f16, {120, 4, 64}, trial.normal()),
          .k = keys(),
          .v = keys(),
          .out = trial.arena().place(f16, {120, 4, 64}),
          .lse = trial.arena().place(f32, {120, 4}),
          .q_starts = trial.integers({0, 77, 78, 78, 100, 120}),
          .status = trial.integers({0}),
          .kv_starts = trial.integers({2, 79, 220, 230, 230, 257})};
}

void packed_keys_with_options(Trial& trial) {
  Attend attend = packed_keys(trial);
  trial.run(attend);
  attend.two_sided_window = {true, 20, 5};
  attend.key_ranges = random_key_ranges(trial, {120, 2}, 80);
  attend.kv_lengths = trial.integers({77, 130, 0, 0, 25});
  attend.tuning.key_splits = 2;
  trial.run(attend);

  Attend padded = trial.random_attend({.batch = 5, .q_heads = 4, .q_length = 9});
  padded.k = attend.k;
  padded.v = attend.v;
  padded.kv_starts = attend.kv_starts;
  padded.causal = true;
  padded.mask = trial.tensor(f16, {9, 141}, trial.normal());
  trial.run(padded);
}

void trusted_key_starts(Trial& trial) {
  const Attend attend = packed_keys(trial);
  Recording recording = trial.record(attend);
  // The third sequence has no queries, and so no workgroup.
  for (const std::vector<double>& bad : {std::vector<double>{-1, 3, 4, 5, 6, 7},
                                         {2, 3, 9, 8, 9, 9},
                                         {2, 3, 4, 5, 6, 261},
                                         {2, 0x1p31 - 1, -0x1p31, 5, 6, 7}}) {
    trial.arena().fill(attend.kv_starts, listed(0, bad));
    trial.replay(recording, attend, FOVEAL_FAULT_KV_START);
  }
  for (const std::vector<double>& good :
       {std::vector<double>{2, 257, 257, 257, 257, 257}, {260, 260, 260, 260, 260, 260}}) {
    trial.arena().fill(attend.kv_starts, listed(0, good));
    trial.replay(recording, attend);
  }
}

}  // namespace

std::vector<Case> range_cases() {
  return {
      {"range/known-windows", known_windows},
      {"range/two-sided-windows", two_sided_windows},
      {"range/window-over-a-ring", window_over_a_ring},
      {"range/of-models", ranges_of_models},
      {"range/with-options", ranges_with_options},
      {"range/in-sparse-patterns", ranges_in_sparse_patterns},
      {"range/packed-keys", packed_keys_with_options},
      {"fault/trusted-ranges", trusted_ranges},
      {"fault/trusted-key-starts", trusted_key_starts},
  };
}

}  // namespace foveal::check
