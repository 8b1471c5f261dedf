#include <cmath>

#include "check/caches.hpp"
#include "check/cases.hpp"
#include "core/text.hpp"

namespace foveal::check {
namespace {

constexpr foveal_dtype i32 = FOVEAL_DTYPE_I32;

void top_k_ties(Trial& trial) {
  TopK top_k{.scores = trial.tensor(f32, {1, 9000}, [](const Index& at) { return at[1] >= 8950; }),
             .out = trial.arena().place(i32, {1, 2048})};
  for (const std::uint32_t key_splits : {0U, 3U}) {
    top_k.tuning.key_splits = key_splits;
    trial.run(top_k);
    trial.expect_values(top_k.out,
                        [](const Index& at) { return at[1] < 1998 ? at[1] : at[1] + 6952; });
  }
}

// Row by row: all equal, neighbours in the last bits, the special values, sorted, and any at all.
double hard_score(Random& random, const Index& at) {
  switch (at[0]) {
    case 0: return -3;
    case 1: return 1 + 0x1p-23 * static_cast<double>(random.between(0, 3000));
    case 2: return random.pick({0.0, -0.0, 0x1p-149, -0x1p-149, -HUGE_VAL, not_a_number});
    case 3: return static_cast<double>(at[1]);
    case 4: return random.one_in(100) ? random.pick({HUGE_VAL, -HUGE_VAL}) : not_a_number;
    default: return std::ldexp(random.normal(), static_cast<int>(random.between(-140, 120)));
  }
}

void hard_distributions(Trial& trial, foveal_dtype dtype, std::int64_t length) {
  TopK top_k{
      .scores = trial.tensor(dtype, {8, length},
                             [&](const Index& at) { return hard_score(trial.random(), at); }),
      .lengths = trial.integers({length, length, length, length - 9, length, length, 301, 0})};
  for (const auto& [k, key_splits] : {std::pair(1, 0U), {300, 0U}, {301, 7U}, {5000, 2U}}) {
    top_k.out = trial.arena().place(i32, {8, k});
    top_k.tuning.key_splits = key_splits;
    trial.run(top_k);
  }
}

struct Indexer {
  std::int64_t heads, tokens, blocks, head_dim;
  foveal_dtype dtype = f32;
  Layout layout;
};

// The second sequence is padded, and its first queries are before its first key.
Score random_score(Trial& trial, const Indexer& sizes, std::int64_t block_size,
                   const Values& values) {
  const auto [heads, tokens, blocks, head_dim, dtype, layout] = sizes;
  return {.index_q = trial.tensor(dtype, {2, heads, tokens, head_dim}, values, layout),
          .index_k = trial.tensor(dtype, {2, blocks, head_dim}, values, layout),
          .out = trial.arena().place(f32, {2, tokens, blocks}),
          .block_size = block_size,
          .weights = trial.tensor(f32, {2, heads, tokens}, values),
          .kv_lengths = trial.integers({(blocks + 1) * block_size - 1, tokens / 2}),
          .q_lengths = trial.integers({tokens, tokens - 1})};
}

Select select_for(Trial& trial, const Score& score, std::int64_t budget) {
  return {.index_q = score.index_q,
          .index_k = score.index_k,
          .out = trial.arena().place(i32,
                                     {2, 1, score.index_q.shape[2], budget + score.block_size - 1}),
          .budget = budget,
          .block_size = score.block_size,
          .weights = score.weights,
          .kv_lengths = score.kv_lengths,
          .q_lengths = score.q_lengths};
}

void scores_and_lists(Trial& trial, const Indexer& sizes, std::int64_t block_size) {
  const Score score = random_score(trial, sizes, block_size, trial.normal());
  trial.arena().fill(
      narrow(narrow(score.index_k, 0, 1, 2), 1, sizes.tokens / 2 / block_size, sizes.blocks),
      constant(not_a_number));
  trial.run(score);
  trial.run(select_for(trial, score, 24 * block_size));
}

// Rows far outside f16's range, and channels far apart within a row.
void wide_ranges(Trial& trial) {
  Score score = random_score(trial, {4, 9, 70, 128}, 1, trial.normal());
  score.weights = {};
  const auto spread = [&](std::size_t axis) {
    return [&trial, axis](const Index& at) {
      return std::ldexp(trial.random().normal(),
                        static_cast<int>(at[axis] % 9 * 10 - 40 - trial.random().between(0, 20)));
    };
  };
  trial.arena().fill(score.index_q, spread(2));
  trial.arena().fill(score.index_k, spread(1));
  trial.run(score);
}

// Small integers make exact scores, and many equal ones. The queries pass the budget's edge.
void edge_of_the_budget(Trial& trial) {
  const Score score = random_score(trial, {4, 41, 30, 128}, 4, [&](const Index&) {
    return trial.random().one_in(6) ? trial.random().between(-1, 2) : 0;
  });
  for (const auto& [budget, key_splits] : {std::pair(96, 0U), {8, 3U}}) {
    Select select = select_for(trial, score, budget);
    select.tuning.key_splits = key_splits;
    for (const bool fill_budget : {false, true}) {
      select.fill_budget = fill_budget;
      trial.run(select, Ties::exact);
    }
  }
  Select without_blocks = select_for(trial, score, 8);
  without_blocks.index_k = narrow(score.index_k, 1, 0, 0);
  without_blocks.kv_lengths = trial.integers({3, 0});
  trial.run(without_blocks);
}

void trusted_select_lengths(Trial& trial) {
  Select select = select_for(trial, random_score(trial, {4, 5, 30, 128}, 4, trial.normal()), 8);
  const auto expect_fault = [&](Tensor Select::* lengths, std::int64_t length, int fault) {
    Select bad = select;
    bad.*lengths = trial.integers({length, 1});
    bad.status = trial.integers({0});
    trial.execute(bad);
    Trial::expect(trial.arena().at(bad.status, {}) == fault,
                  core::format("{} was not reported", length));
  };
  for (const int length : {-1, 124, INT32_MAX})
    expect_fault(&Select::kv_lengths, length, FOVEAL_FAULT_KV_LENGTH);
  for (const int length : {-1, 6}) expect_fault(&Select::q_lengths, length, FOVEAL_FAULT_Q_LENGTH);
}

// Chunks, single tokens and a roll-back, over all the raw keys or over a ring of them.
void pool_in_steps(Trial& trial, std::int64_t block_size, std::int64_t head_dim, bool is_ring) {
  constexpr std::int64_t capacity = 90;
  Pool pool{.k = trial.arena().place(f16, {2, is_ring ? 40 + block_size - 1 : capacity, head_dim}),
            .out = trial.arena().place(f32, {2, capacity / block_size, head_dim}),
            .block_size = block_size,
            .ring = is_ring,
            .norm = {.weight = trial.tensor(f32, {head_dim}, trial.normal())},
            .rotary = rotary_tables(trial, capacity, head_dim / 4)};
  for (const auto& [length, tokens] :
       {std::pair(2, 2), {3, 1}, {4, 1}, {43, 39}, {44, 1}, {42, 3}, {82, 40}, {90, 8}}) {
    trial.arena().fill(pool.k, trial.normal());
    pool.new_tokens = tokens;
    pool.kv_lengths = trial.integers({length, length / 2});
    pool.q_lengths = trial.integers({tokens, tokens / 2});
    trial.run(pool);
  }

  pool.status = trial.integers({0});
  pool.kv_lengths = trial.integers({capacity + block_size, -1});
  const std::vector<std::byte> held = trial.arena().bits_of(pool.out);
  trial.execute(pool);
  Trial::expect(trial.arena().at(pool.status, {}) == int{FOVEAL_FAULT_KV_LENGTH} &&
                    held == trial.arena().bits_of(pool.out),
                "a bad length was not reported, or not ignored");
}

void pool_everything(Trial& trial) {
  trial.run(Pool{.k = trial.tensor(bf16, {2, 50, 20}, trial.normal(), {.misalignment = 1}),
                 .out = trial.arena().place(f16, {2, 9, 20}),
                 .block_size = 7});
}

}  // namespace

std::vector<Case> selection_cases() {
  return {
      {"fault/top-k-ties", top_k_ties, false},
      {"fault/trusted-select-lengths", trusted_select_lengths},
      {"top-k/f32", [](Trial& trial) { hard_distributions(trial, f32, 20000); }, false},
      {"top-k/f32-unaligned", [](Trial& trial) { hard_distributions(trial, f32, 8193); }, false},
      {"top-k/bf16", [](Trial& trial) { hard_distributions(trial, bf16, 4000); }, false},
      {"select/qwen", [](Trial& trial) { scores_and_lists(trial, {4, 37, 300, 128}, 4); }},
      {"select/one-query", [](Trial& trial) { scores_and_lists(trial, {4, 1, 9001, 128}, 4); }},
      {"select/deepseek", [](Trial& trial) { scores_and_lists(trial, {64, 5, 70, 128, bf16}, 1); }},
      {"select/odd-sizes",
       [](Trial& trial) {
         scores_and_lists(trial, {5, 19, 40, 133, f16, {.misalignment = 1}}, 3);
       }},
      {"select/wide-ranges", wide_ranges},
      {"select/edge-of-the-budget", edge_of_the_budget},
      {"pool/in-steps", [](Trial& trial) { pool_in_steps(trial, 4, 128, false); }, false},
      {"pool/over-a-ring", [](Trial& trial) { pool_in_steps(trial, 3, 36, true); }, false},
      {"pool/everything", pool_everything, false},
  };
}

}  // namespace foveal::check
