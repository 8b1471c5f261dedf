// `score`, `top_k` and `select`. The last goes through its queries in rounds whose scores fit in
// the scratch.
#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/products.hpp"
#include "cpu/rows.hpp"
#include "cpu/score.hpp"
#include "cpu/steps.hpp"
#include "cpu/top_k.hpp"

namespace foveal::cpu {
namespace {

using core::divide_up;

constexpr std::int64_t most_round_scores = std::int64_t{4} << 20;

// A part of the queries. Their scores count sequences and tokens from its start.
struct Round {
  TokenSpan sequences, tokens;
};

class SelectStep final : public Step {
 public:
  SelectStep(const core::Select& call, std::span<float> scratch)
      : call_(call), scores_(call.scores) {
    const std::int64_t tokens = std::max<std::int64_t>(call.batch.tokens, 1);
    round_ = {{0, call.batch.size}, {0, tokens}};
    if (scores_) return;
    const std::int64_t rows =
        std::max<std::int64_t>(most_round_scores / std::max<std::int64_t>(call.blocks, 1), 1);
    round_ = {{0, std::max<std::int64_t>(rows / tokens, 1)}, {0, std::min(rows, tokens)}};
    scores_.host = reinterpret_cast<std::byte*>(scratch.data());
    scores_.dtype = FOVEAL_DTYPE_F32;
    scores_.shape = {round_.sequences.count, 1, round_.tokens.count, call.blocks};
    scores_.strides = core::dense_strides(scores_.shape);
  }

  void run(Executor& executor) override {
    const core::Batch& batch = call_.batch;
    for (std::int64_t sequence = 0; sequence < batch.size; sequence += round_.sequences.count) {
      for (std::int64_t token = 0; token < batch.tokens; token += round_.tokens.count) {
        const Round round{{sequence, std::min(round_.sequences.count, batch.size - sequence)},
                          {token, std::min(round_.tokens.count, batch.tokens - token)}};
        if (call_.index_q) score(executor, round);
        if (call_.indices) choose(executor, round);
      }
    }
  }

 private:
  [[nodiscard]] double scores_in(const Round& round) const {
    return static_cast<double>(round.sequences.count * round.tokens.count) *
           static_cast<double>(call_.blocks);
  }

  void score(Executor& executor, const Round& round) const {
    const std::int64_t step = scored_tokens(call_);
    const std::int64_t tiles = divide_up(round.tokens.count, step);
    const std::int64_t runs = std::max<std::int64_t>(divide_up(call_.blocks, run_blocks), 1);
    const double cost =
        scores_in(round) * static_cast<double>((call_.heads() + 4) * call_.head_dim());
    executor.for_each(
        round.sequences.count * runs * tiles, cost, [&](std::int64_t task, Workspace& own) {
          const std::int64_t sequence = task / tiles / runs;
          const std::int64_t first_block = task / tiles % runs * run_blocks;
          const std::int64_t first = task % tiles * step;
          const auto queries =
              IndexQueries::read(call_, executor, round.sequences.first + sequence);
          const TokenSpan tokens{round.tokens.first + first,
                                 std::min(step, round.tokens.count - first)};
          const Matrix run = score_run(executor.simd(), own, call_, queries, tokens, first_block);
          for (std::int64_t token = 0; token < tokens.count; ++token) {
            store_scores(executor, run[to_size(token)], {sequence, 0, first + token, first_block},
                         queries.seen_tokens(tokens.first + token) / call_.block_size);
          }
        });
  }

  // Only the output of `score` needs the blocks that are not seen.
  void store_scores(Executor& executor, float* run, const core::Axes& index,
                    std::int64_t seen_blocks) const {
    const std::int64_t room = std::min(call_.blocks - index.back(), run_blocks);
    const std::int64_t seen = std::clamp<std::int64_t>(seen_blocks - index.back(), 0, room);
    RowFormat format = format_of(scores_);
    format.channels = to_size(call_.indices ? seen : room);
    if (format.channels == 0) return;
    std::fill(run + seen, run + format.channels, -std::numeric_limits<float>::infinity());
    // A list of indices could not show it. Unlike a search, a count is vectorised.
    const auto is_finite = [](float score) { return std::isfinite(score); };
    if (call_.indices)
      executor.holds(std::count_if(run, run + seen, is_finite) == seen, FOVEAL_FAULT_SCORE);
    executor.simd().narrow(run, format, scores_.host_address(index));
  }

  void choose(Executor& executor, const Round& round) const {
    const std::int64_t rows = round.sequences.count * round.tokens.count;
    const double cost = 4 * element_cost *
                        (scores_in(round) + static_cast<double>(rows * call_.indices.shape.back()));
    executor.for_each(rows, cost, [&](std::int64_t task, Workspace& /*own*/) {
      const core::Axes in_round{task / round.tokens.count, 0, task % round.tokens.count, 0};
      const std::int64_t sequence = round.sequences.first + in_round[core::sequence_axis];
      const std::int64_t token = round.tokens.first + in_round[core::token_axis];
      list_best(executor.simd(), call_, scores_, in_round,
                IndexQueries::read(call_, executor, sequence).seen_tokens(token),
                {sequence, 0, token, 0});
    });
  }

  const core::Select& call_;
  core::Tensor scores_;
  Round round_;  // The first, at its largest.
};

}  // namespace

core::Explanation explain(const core::Select& call) {
  check_tuning(call.tuning);
  const std::int64_t rows = call.batch.size * call.batch.tokens;
  core::Explanation explanation;
  if (call.index_q) {
    const std::int64_t tiles = call.batch.size * divide_up(call.batch.tokens, scored_tokens(call));
    explanation.steps.push_back(pass_of("score_tiled",
                                        "a few tokens and a run of blocks for each task",
                                        tiles * divide_up(call.blocks, run_blocks)));
  }
  if (call.indices) explanation.steps.push_back(pass_of("top_k", "a row for each task", rows));
  if (!call.scores) {
    const std::int64_t scores =
        std::min(rows * call.blocks, std::max(most_round_scores, call.blocks));
    explanation.scratch_bytes = to_size(scores) * sizeof(float);
  }
  return explanation;
}

std::unique_ptr<Step> make_step(const core::Select& call, const Resources& resources) {
  check_tuning(call.tuning);
  return std::make_unique<SelectStep>(call, resources.scratch);
}

}  // namespace foveal::cpu
