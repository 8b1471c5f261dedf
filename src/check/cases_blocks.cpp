#include "check/caches.hpp"
#include "check/cases.hpp"
#include "check/sparse.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

using core::token_axis;

std::vector<double> good_offsets() { return {0, 1, 3, 5}; }
std::vector<double> good_columns() { return {0, 0, 1, 0, 2, -1}; }

// One query, which sees the first block and the two keys of the third.
Attend ends_in_a_partial_block(Trial& trial, foveal_dtype dtype) {
  Attend attend = trial.mean_attend({.kv_length = 192, .dtype = dtype}, counting(token_axis));
  attend.causal = true;
  attend.kv_lengths = trial.integers({130});
  attend.blocks = {.row_offsets = trial.tensor(FOVEAL_DTYPE_I32, {1, 4}, listed(1, good_offsets())),
                   .columns = trial.tensor(FOVEAL_DTYPE_I32, {1, 6}, listed(1, good_columns())),
                   .block_size = 64};
  // An unlisted block is never read, so it may be as bad as a stale slot.
  for (const Tensor& cache : {attend.k, attend.v}) {
    for (const auto& [begin, end] : {std::pair(64, 128), {130, 192}}) {
      trial.arena().fill(narrow(cache, token_axis, begin, end), constant(not_a_number));
    }
  }
  return attend;
}

void last_partial_block(Trial& trial, foveal_dtype dtype) {
  const Attend attend = ends_in_a_partial_block(trial, dtype);
  trial.run(attend);
  trial.expect_values(attend.out, constant(34.4394));
}

void trusted_blocks(Trial& trial) {
  Attend attend = ends_in_a_partial_block(trial, f16);
  attend.status = trial.integers({0});
  Recording recording = trial.record(attend);
  const auto expect_fault = [&](const Tensor& numbers, const std::vector<double>& values,
                                int fault) {
    trial.arena().fill(numbers, listed(numbers.rank - 1, values));
    trial.arena().fill(attend.status, constant(0));
    trial.execute(recording, attend);
    Trial::expect(trial.arena().at(attend.status, {}) == fault,
                  core::format("{} did not report {}", core::join(values, ", "), fault));
  };
  for (const double column : {3.0, -1.0, 0x1p31 - 1, -0x1p31, 0x1p26 + 2})
    expect_fault(attend.blocks.columns, {0, 0, 1, 0, column, -1}, FOVEAL_FAULT_BLOCK_COLUMN);
  expect_fault(attend.blocks.columns, good_columns(), 0);
  for (const std::vector<double>& offsets : {std::vector<double>{0, 3, 1, 5},
                                             {0, 1, 5, 3},
                                             {0, 1, 3, 7},
                                             {0, 1, -1, 5},
                                             {0, 1, 3, 0x1p31 - 1}})
    expect_fault(attend.blocks.row_offsets, offsets, FOVEAL_FAULT_BLOCK_ROW);
  expect_fault(attend.blocks.row_offsets, good_offsets(), 0);
  for (const double length : {-1, 193})
    expect_fault(attend.kv_lengths, {length}, FOVEAL_FAULT_KV_LENGTH);
  expect_fault(attend.kv_lengths, {130}, 0);
  trial.compare(attend);

  attend.blocks.row_offsets = narrow(attend.blocks.row_offsets, 1, 0, 3);
  recording = trial.record(attend);
  expect_fault(attend.kv_lengths, {129}, FOVEAL_FAULT_BLOCK_ROW);
}

// Chunks start inside a block, and one sequence has queries before the first key.
void random_layouts(Trial& trial, std::uint32_t block_size, std::int64_t layouts) {
  const std::int64_t keys = 5 * block_size + 7;
  Attend attend = trial.random_attend(
      {.batch = 3, .q_heads = 6, .kv_heads = 2, .q_length = block_size + 21, .kv_length = keys});
  attend.blocks = random_blocks(trial, layouts, keys, block_size, 2);
  attend.kv_lengths = trial.integers({keys, 3 * block_size + 1, 9});
  attend.q_lengths = trial.integers({block_size + 21, 2, 12});
  for (const auto& [causal, key_splits] : {std::pair(true, 1U), {false, 3U}}) {
    attend.causal = causal;
    attend.tuning.key_splits = key_splits;
    trial.run(attend);
  }
}

// The keys are listed two or three blocks at a time, and some segments are empty.
void many_segments(Trial& trial) {
  Attend attend = cached_attend(
      trial, {.q_heads = 4, .q_length = 40, .kv_length = 700, .dtype = i8}, {.page_size = 8});
  attend.blocks = random_blocks(trial, 4, 700, 16, 6);
  attend.causal = true;
  attend.alibi_slopes = trial.tensor(f32, {4}, constant(0.01));
  for (const auto& [key_splits, tunables] :
       {std::pair(1U, "stretch_length=3"), {4U, "stretch_length=3"}, {1U, "stretch_length=2"}}) {
    attend.tuning.tunables = tunables;
    attend.tuning.key_splits = key_splits;
    trial.run(attend);
  }
}

// One recording follows a ring as it grows through the block rows, and laps its slots.
void replay_over_a_ring(Trial& trial) {
  Attend attend = cached_attend(
      trial, {.q_heads = 8, .kv_heads = 2, .q_length = 2, .kv_length = 300}, {.is_ring = true});
  attend.blocks = placed(
      trial, BlockLayout::local_strided(
                 {.block_size = 32, .length = 2000, .local_blocks = 2, .stride = 3, .layouts = 4}));
  attend.causal = true;
  attend.window = 290;
  attend.kv_lengths = trial.integers({2});
  Recording recording = trial.record(attend);
  for (const int length : {2, 33, 299, 1025, 2000, 0}) {
    trial.arena().fill(attend.kv_lengths, constant(length));
    trial.execute(recording, attend);
    trial.compare(attend);
  }
}

// An invariant sequence has the same bits beside others, and in a longer cache.
void packed_and_invariant(Trial& trial) {
  const Attend padded = trial.random_attend({.q_heads = 4, .q_length = 72, .kv_length = 3000});
  Attend crowd{.q = packed(padded.q),
               .k = padded.k,
               .v = padded.v,
               .out = packed(trial.arena().place(f32, {1, 4, 72, 64})),
               .causal = true,
               .blocks = random_blocks(trial, 2, 3000, 128, 2),
               .kv_lengths = trial.integers({2100, 3000, 500}),
               .q_starts = trial.integers({0, 1, 71, 72}),
               .batch_invariant = true};
  Attend alone = crowd;
  for (Tensor* shared : {&crowd.k, &crowd.v}) {
    shared->shape[core::sequence_axis] = 3;
    shared->strides[core::sequence_axis] = 0;
  }
  trial.run(crowd);
  const std::vector<std::byte> bits = trial.arena().bits_of(narrow(crowd.out, 0, 0, 1));
  for (Tensor* rows : {&alone.q, &alone.out, &alone.kv_lengths}) *rows = narrow(*rows, 0, 0, 1);
  for (Tensor* keys : {&alone.k, &alone.v}) *keys = narrow(*keys, token_axis, 0, 2100);
  alone.q_starts = narrow(alone.q_starts, 0, 0, 2);
  trial.run(alone);
  Trial::expect(bits == trial.arena().bits_of(alone.out), "the bits differ in a packed batch");
}

// The window ends inside the last block, but holds no key.
void window_past_the_keys(Trial& trial) {
  Attend attend = ends_in_a_partial_block(trial, f16);
  attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
  attend.query_offset = 150;
  attend.window = 5;
  trial.run(attend);
  trial.expect_values(attend.out, constant(0));
}

void bf16_blocks(Trial& trial) {
  Attend attend = trial.random_attend(
      {.q_heads = 4, .q_length = 200, .kv_length = 200, .head_dim = 128, .dtype = bf16});
  attend.blocks = random_blocks(trial, 2, 200, 64, 2);
  trial.run(attend);
}

}  // namespace

std::vector<Case> block_cases() {
  std::vector<Case> cases{
      {"fault/last-partial-block", [](Trial& trial) { last_partial_block(trial, f32); }},
      {"fault/last-partial-block-f16", [](Trial& trial) { last_partial_block(trial, f16); }},
      {"fault/trusted-blocks", trusted_blocks},
      {"blocks/window-past-the-keys", window_past_the_keys},
      {"blocks/many-segments", many_segments},
      {"blocks/replay-over-a-ring", replay_over_a_ring},
      {"blocks/packed-and-invariant", packed_and_invariant},
      {"blocks/bf16", bf16_blocks},
  };
  for (const auto& layout : {std::pair(16U, 6), {32U, 1}, {64U, 3}, {128U, 1}}) {
    cases.push_back({core::format("blocks/size-{}-in-{}-layouts", layout.first, layout.second),
                     [=](Trial& trial) { random_layouts(trial, layout.first, layout.second); }});
  }
  return cases;
}

}  // namespace foveal::check
