#include "plan/selection/select.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "plan/pass_builder.hpp"
#include "plan/selection/kernels.hpp"
#include "plan/slices.hpp"

namespace foveal::plan {
namespace {

using core::divide_up;
using core::sequence_axis;
using core::Tensor;
using core::token_axis;

// The most scores in scratch at a time. Candidates take at most half as many bytes again.
// On WebGPU both have to fit one binding, which they do unless a single row is too long.
std::int64_t tile_scores(const core::Select& call, const Capabilities& capabilities) {
  if (!capabilities.bindings) return core::max_scored_blocks;
  return std::max(std::min(capabilities.bindings->most_bytes / 8, core::max_scored_blocks),
                  core::round_up<std::int64_t>(call.blocks, 8));
}

std::int64_t in_whole_chunks(std::int64_t count) { return core::round_up<std::int64_t>(count, 8); }

std::int64_t wanted_blocks(const core::Select& call) {
  return call.chosen_blocks + (call.fill_budget ? 1 : 0);
}

// Of each row. Both passes take equally long where a split is as long as all candidates together.
std::int64_t splits_for(const core::Select& call, std::int64_t rows, const Kernel& top_k) {
  constexpr std::int64_t short_row = 8192;  // One fetch for each thread, which no split can beat.
  if (call.tuning.key_splits != 0) return call.tuning.key_splits;
  if (call.blocks <= short_row) return 1;
  const std::int64_t shares = call.blocks / in_whole_chunks(wanted_blocks(call));
  const auto balanced = static_cast<std::int64_t>(std::sqrt(static_cast<double>(shares)));
  return std::max<std::int64_t>(std::min({balanced, shares / 4, top_k.resident_workgroups / rows,
                                          divide_up(2 * call.blocks, short_row)}),
                                1);
}

// Some sequences, with some of their tokens.
struct Tile {
  std::int64_t first_sequence, sequences, first_token, tokens;

  [[nodiscard]] Tensor sequences_of(const Tensor& tensor) const {
    return tensor.narrowed(sequence_axis, first_sequence, first_sequence + sequences);
  }
  [[nodiscard]] Tensor part_of(const Tensor& tensor) const {
    return sequences_of(tensor).narrowed(token_axis, first_token, first_token + tokens);
  }
};

// The most rows of a tile.
std::int64_t tile_rows(const core::Select& call, const Capabilities& capabilities) {
  const std::int64_t rows = call.batch.size * call.batch.tokens;
  return call.scores || call.blocks == 0
             ? rows
             : std::min(rows, tile_scores(call, capabilities) / in_whole_chunks(call.blocks));
}

// Moves `scratch` past the tensor.
Tensor place(const char* name, foveal_dtype dtype, const Tile& tile, std::int64_t length,
             core::Scratch& scratch) {
  const core::Axes shape{tile.sequences, 1, tile.tokens, in_whole_chunks(length)};
  Tensor tensor{.name = name,
                .buffer = scratch.buffer,
                .offset_bytes = scratch.offset_bytes,
                .dtype = dtype,
                .shape = shape,
                .strides = core::dense_strides(shape)};
  scratch.offset_bytes += shape[0] * shape[2] * shape[3] * core::size_of(dtype);
  return tensor;
}

Tensor written(Tensor tensor) {
  tensor.access = core::Access::write;
  return tensor;
}

class TilePlanner {
 public:
  TilePlanner(const Choice& choice, const core::Select& call, const Tile& tile,
              core::Scratch scratch)
      : choice_(choice), call_(call), tile_(tile), scratch_(std::move(scratch)) {
    scores_ = call.scores ? tile.part_of(call.scores)
                          : place("scores", FOVEAL_DTYPE_F32, tile, call.blocks, scratch_);
    common_->options = {
        .flags = flag_if(call.batch.kv_lengths, HAS_KV_LENGTHS) |
                 flag_if(call.batch.q_lengths, HAS_Q_LENGTHS) | flag_if(call.status, HAS_STATUS) |
                 flag_if(call.scores, WRITES_UNSEEN) | flag_if(call.fill_budget, FILLS_BUDGET),
        .heads = to_u32(call.heads()),
        .chosen_blocks = to_u32(call.chosen_blocks)};
    common_->sizes = {.block_size = divisor_of(to_u32(call.block_size)),
                      .splits = divisor_of(1),
                      .blocks = to_u32(call.blocks),
                      .tokens = to_u32(call.batch.tokens),
                      .first_token = to_u32(tile.first_token),
                      .tile_tokens = to_u32(tile.tokens)};
    common_.use(common_->kv_lengths, tile.sequences_of(call.batch.kv_lengths));
    common_.use(common_->q_lengths, tile.sequences_of(call.batch.q_lengths));
    common_.use(common_->status, call.status);
  }

  void add_scoring(std::vector<Pass>& passes) const {
    const Kernel* few_rows = choice_.find(Role::few_rows);
    const Kernel* many_rows = choice_.find(Role::many_rows);
    const bool has_few = few_rows != nullptr && call_.batch.tokens <= few_scored_tokens;
    const Kernel& kernel = has_few || many_rows == nullptr ? *few_rows : *many_rows;
    const Constants& constants = kernel.pipeline.constants;
    const std::uint32_t key_tiles = divide_up(to_u32(call_.blocks), constants.tile_keys);
    if (key_tiles == 0) return;
    const std::uint32_t run = run_tokens(kernel, key_tiles);
    PassBuilder<SelectParameters> builder = common_;
    builder->options.run_tokens = run;
    builder.use(builder->q, tile_.part_of(call_.index_q));
    builder.use(builder->k, tile_.sequences_of(call_.index_k));
    builder.use(builder->weights, tile_.part_of(call_.weights));
    builder.use(builder->scores, written(scores_));
    const Grid grid{key_tiles, divide_up(to_u32(tile_.tokens), run), to_u32(tile_.sequences)};
    const double products = kernel.pipeline.shader == Shader::score_matrix ? 3 : 1;
    const double flops = 2 * products * run * constants.tile_keys *
                         static_cast<double>(call_.heads() * call_.head_dim());
    add_sliced_dispatches(builder.pass(kernel.role, grid), kernel, flops, choice_.capabilities,
                          passes);
  }

  void add_ranking(std::vector<Pass>& passes) {
    const std::int64_t splits =
        splits_for(call_, tile_.sequences * tile_.tokens, *choice_.find(Role::top_k));
    PassBuilder<SelectParameters> first = common_;
    first->sizes.splits = divisor_of(to_u32(splits));
    PassBuilder<SelectParameters> last = first;
    if (splits == 1) {
      last.use(last->scores, scores_);
    } else {
      const std::int64_t length = splits * wanted_blocks(call_);
      const Tensor scores = place("candidate scores", FOVEAL_DTYPE_F32, tile_, length, scratch_);
      const Tensor blocks = place("candidate blocks", FOVEAL_DTYPE_I32, tile_, length, scratch_);
      first->options.flags |= WRITES_CANDIDATES;
      first.use(first->scores, scores_);
      first.use(first->candidate_scores, written(scores));
      first.use(first->candidate_blocks, written(blocks));
      add_top_k(first, splits, passes);
      last->options.flags |= READS_CANDIDATES;
      last.use(last->candidate_scores, scores);
      last.use(last->candidate_blocks, blocks);
    }
    last.use(last->indices, tile_.part_of(call_.indices));
    add_top_k(last, 1, passes);
  }

 private:
  // A long run makes the most of the keys that a workgroup holds, if the device is still full.
  [[nodiscard]] std::uint32_t run_tokens(const Kernel& kernel, std::uint32_t key_tiles) const {
    constexpr std::uint32_t longest_run = 256;
    const std::uint32_t step = kernel.pipeline.constants.tile_rows;
    if (kernel.pipeline.shader != Shader::score_matrix) return step;
    const std::int64_t runs =
        std::max<std::int64_t>(kernel.resident_workgroups / (key_tiles * tile_.sequences), 1);
    return std::min(core::round_up(to_u32(divide_up(tile_.tokens, runs)), step), longest_run);
  }

  void add_top_k(const PassBuilder<SelectParameters>& builder, std::int64_t splits,
                 std::vector<Pass>& passes) const {
    constexpr double flops_per_score = 64;  // As long as its few reads and compares take.
    Pass pass =
        builder.pass(Role::top_k, {to_u32(splits), to_u32(tile_.tokens), to_u32(tile_.sequences)});
    pass.key_splits = to_u32(splits);
    add_sliced_dispatches(
        pass, *choice_.find(Role::top_k),
        flops_per_score * static_cast<double>(divide_up(call_.blocks + 1, splits)),
        choice_.capabilities, passes);
  }

  const Choice& choice_;
  const core::Select& call_;
  Tile tile_;
  core::Scratch scratch_;
  Tensor scores_;
  PassBuilder<SelectParameters> common_;
};

// For any call that the signature covers.
std::int64_t most_scratch_words(const core::Select& signature, const Choice& choice) {
  const Kernel& top_k = *choice.find(Role::top_k);
  const std::int64_t rows = signature.batch.size * signature.batch.tokens;
  std::int64_t scores = rows * in_whole_chunks(signature.blocks);
  if (!signature.scores) scores = std::min(scores, tile_scores(signature, choice.capabilities));
  const std::int64_t wanted = in_whole_chunks(wanted_blocks(signature));
  const std::int64_t forced = signature.tuning.key_splits;
  core::require(forced * wanted <= core::max_length / std::max<std::int64_t>(rows, 1),
                "{} key splits are too many for {} rows", forced, rows);
  const std::int64_t candidates = forced != 0
                                      ? rows * forced * wanted
                                      : std::min(top_k.resident_workgroups * wanted, scores / 4);
  return (signature.scores ? 0 : scores) + 2 * in_whole_chunks(candidates);
}

}  // namespace

Choice choose_for(const core::Select& signature, const Capabilities& capabilities) {
  Choice choice{.capabilities = capabilities};
  if (signature.index_q) add_scoring_kernels(signature, choice);
  if (!signature.indices) return choice;
  choice.kernels.push_back(top_k_kernel(capabilities));
  choice.scratch_bytes =
      sizeof(float) * static_cast<std::uint64_t>(most_scratch_words(signature, choice));
  return choice;
}

std::vector<Pass> schedule_for(const Choice& choice, const core::Select& call,
                               const core::Scratch& scratch) {
  if ((call.indices ? call.indices : call.scores).is_empty()) return {};
  const core::Batch& batch = call.batch;
  const std::int64_t rows = tile_rows(call, choice.capabilities);
  const std::int64_t sequences = std::max<std::int64_t>(rows / batch.tokens, 1);
  const std::int64_t tokens = divide_up(batch.tokens, divide_up(batch.tokens, rows));
  std::vector<Pass> passes;
  for (std::int64_t sequence = 0; sequence < batch.size; sequence += sequences) {
    for (std::int64_t token = 0; token < batch.tokens; token += tokens) {
      const Tile tile{sequence, std::min(sequences, batch.size - sequence), token,
                      std::min(tokens, batch.tokens - token)};
      TilePlanner planner(choice, call, tile, scratch);
      if (call.index_q) planner.add_scoring(passes);
      if (call.indices) planner.add_ranking(passes);
    }
  }
  return passes;
}

}  // namespace foveal::plan
