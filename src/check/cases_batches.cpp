#include <cmath>

#include "check/caches.hpp"
#include "check/cases.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

using core::sequence_axis;
using core::token_axis;

// The sequences' tokens lie between two that belong to none.
Attend packed_attend(Trial& trial, Sizes sizes, const std::vector<std::int64_t>& q_lengths,
                     const CacheKind& kind = {}) {
  std::vector<std::int64_t> starts{1};
  for (const std::int64_t length : q_lengths) starts.push_back(starts.back() + length);
  const Shape rows{starts.back() + 1, sizes.q_heads, sizes.head_dim};
  sizes.batch = std::ssize(q_lengths);
  return random_cache(trial, sizes, kind)
      .in(Attend{.q = trial.tensor(f16, rows, trial.normal()),
                 .out = trial.arena().place(f16, rows),
                 .lse = trial.arena().place(f32, {rows[0], rows[1]}),
                 .causal = true,
                 .q_starts = trial.integers(starts)});
}

void chunk_among_steps(Trial& trial) {
  Attend attend = packed_attend(trial, {.q_heads = 6, .kv_heads = 2, .kv_length = 400},
                                {1, 0, 97, 1, 3, 10, 11, 0, 1}, {.page_size = 16});
  attend.kv_lengths = trial.integers({400, 7, 300, 1, 2, 390, 11, 0, 0});
  for (const std::uint32_t key_splits : {0U, 1U, 3U}) {
    attend.tuning.key_splits = key_splits;
    trial.run(attend);
    for (const std::int64_t token : {std::int64_t{0}, attend.q.shape[0] - 1}) {
      Trial::expect(std::isnan(trial.arena().at(attend.out, {token, 0, 0, 0})),
                    "a token of no sequence was written");
    }
  }
}

// Enough rows for the planner to pick tall tiles on a large GPU.
void long_chunks_among_steps(Trial& trial) {
  Attend attend = packed_attend(
      trial, {.q_heads = 64, .kv_heads = 8, .kv_length = 40, .head_dim = 8}, {700, 1, 370});
  attend.causal = false;
  attend.kv_lengths = trial.integers({9, 40, 35});
  trial.run(attend);
}

void packed_options(Trial& trial) {
  Attend attend = packed_attend(trial, {.q_heads = 4, .kv_length = 150}, {30, 1, 2});
  const std::int64_t tokens = attend.q.shape[0];
  attend.kv_lengths = trial.integers({150, 99, 140});
  attend.mask = trial.tensor(f32, {tokens, 1, 150}, trial.normal());
  attend.gate = trial.tensor(f16, {tokens, 4, 64}, trial.normal());
  attend.sinks = trial.tensor(f32, {4}, trial.normal());
  attend.alibi_slopes = trial.tensor(f32, {4}, constant(0.02));
  attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
  attend.query_offsets = trial.integers({100, 200, -1});
  attend.tuning.key_splits = 2;
  trial.run(attend);
}

// One recording serves any division of its tokens.
void packed_replay(Trial& trial) {
  Attend attend =
      packed_attend(trial, {.q_heads = 4, .kv_length = 300}, {1, 40, 1}, {.is_ring = true});
  attend.window = 260;
  attend.kv_lengths = trial.integers({5000, 290, 44});
  attend.status = trial.integers({0});
  Recording recording = trial.record(attend);
  const auto status_with = [&](const std::vector<double>& starts) {
    trial.arena().fill(attend.q_starts, listed(0, starts));
    trial.arena().fill(attend.status, constant(0));
    trial.execute(recording, attend);
    return static_cast<int>(trial.arena().at(attend.status, {}));
  };
  // The last is too long for the ring.
  for (const std::vector<double>& bad : {std::vector<double>{-1, 2, 3, 4},
                                         {0, 30, 20, 40},
                                         {0, 1, 2, 45},
                                         {0, 0x1p31 - 1, -0x1p31, 3},
                                         {0, 1, 43, 44}}) {
    Trial::expect(status_with(bad) == FOVEAL_FAULT_Q_START,
                  core::format("the starts {} were not reported", core::join(bad, ", ")));
  }
  for (const std::vector<double>& good :
       {std::vector<double>{0, 41, 42, 44}, {0, 1, 2, 3}, {5, 5, 5, 5}, {0, 15, 30, 44}}) {
    Trial::expect(status_with(good) == 0, "good starts were reported");
    trial.compare(attend);
  }
}

// The first sequence has `queries` queries and 3,000 keys: alone, then padded, then packed.
void result_depends_on_load(Trial& trial, std::int64_t queries) {
  constexpr std::int64_t batch = 32;
  constexpr std::int64_t padding = 40;
  Attend alone = trial.random_attend({.q_heads = 2, .q_length = padding, .kv_length = 6000});
  alone.causal = alone.batch_invariant = true;
  alone.out = trial.arena().place(f32, {1, 2, padding, 64});
  // All sequences read the same memory, which keeps the case small.
  Attend crowd = alone;
  for (Tensor* shared : {&crowd.q, &crowd.k, &crowd.v}) {
    shared->shape[sequence_axis] = batch;
    shared->strides[sequence_axis] = 0;
  }
  crowd.out = trial.arena().place(f32, {batch, 2, padding, 64});
  crowd.lse = trial.arena().place(f32, {batch, 2, padding});
  const auto lengths = [&](std::int64_t first, std::int64_t most) {
    return trial.tensor(FOVEAL_DTYPE_I32, {batch}, [&](const Index& index) {
      return index[0] == 0 ? first
                           : trial.random().between(0, trial.random().one_in(8) ? most : most / 10);
    });
  };
  crowd.kv_lengths = lengths(3000, 6000);
  crowd.q_lengths = lengths(queries, padding);

  Attend joined = crowd;
  joined.q = packed(alone.q);
  joined.out = packed(trial.arena().place(f32, {1, 2, padding, 64}));
  joined.lse = packed(trial.arena().place(f32, {1, 2, padding}));
  joined.q_lengths = {};
  joined.q_starts = trial.tensor(FOVEAL_DTYPE_I32, {batch + 1}, [&](const Index& index) {
    return index[0] == 0 ? 0 : std::min(queries + index[0] - 1, padding);
  });

  for (Tensor* rows : {&alone.q, &alone.out, &alone.lse})
    *rows = narrow(*rows, token_axis, 0, queries);
  for (Tensor* keys : {&alone.k, &alone.v}) *keys = narrow(*keys, token_axis, 0, 3000);
  for (const Attend& attend : {alone, crowd, joined}) trial.run(attend);
  for (const auto result : {&Attend::out, &Attend::lse}) {
    Arena& arena = trial.arena();
    Trial::expect(arena.bits_of(alone.*result) ==
                      arena.bits_of(narrow(narrow(crowd.*result, sequence_axis, 0, 1), token_axis,
                                           0, queries)),
                  "the bits differ in a padded batch");
    Trial::expect(arena.bits_of(packed(alone.*result)) ==
                      arena.bits_of(narrow(joined.*result, 0, 0, queries)),
                  "the bits differ in a packed batch");
  }
}

// A recording for a long cache gives the bits of a call made for the real length.
void invariant_replay(Trial& trial) {
  Attend recorded = trial.random_attend({.q_heads = 2, .kv_length = 9000});
  recorded.batch_invariant = true;
  recorded.out = trial.arena().place(f32, {1, 2, 1, 64});
  Attend fresh = recorded;
  recorded.kv_lengths = trial.integers({0});
  Recording recording = trial.record(recorded);
  for (const int length : {1, 500, 513, 2100, 8999}) {
    fresh.k.shape[token_axis] = fresh.v.shape[token_axis] = length;
    trial.run(fresh);
    const std::vector<std::byte> bits = trial.arena().bits_of(fresh.out);
    trial.arena().fill(recorded.kv_lengths, constant(length));
    trial.execute(recording, recorded);
    Trial::expect(bits == trial.arena().bits_of(recorded.out),
                  core::format("the bits differ at {} keys", length));
  }
}

}  // namespace

std::vector<Case> batch_cases() {
  return {
      {"fault/load-on-a-step", [](Trial& trial) { result_depends_on_load(trial, 1); }},
      {"fault/load-on-a-chunk", [](Trial& trial) { result_depends_on_load(trial, 23); }},
      {"batch/invariant-replay", invariant_replay},
      {"batch/chunk-among-steps", chunk_among_steps},
      {"batch/long-chunks-among-steps", long_chunks_among_steps},
      {"batch/packed-options", packed_options},
      {"batch/packed-replay", packed_replay},
  };
}

}  // namespace foveal::check
