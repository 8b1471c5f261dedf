#include "core/select.hpp"

#include <algorithm>

namespace foveal::core {
namespace {

Tuning read_select_tuning(const foveal_tuning& given) {
  Tuning tuning = read_tuning(given);
  require(tuning.tunables.empty(), "tuning.tunables is given, but only attention has any");
  return tuning;
}

template <class Given>
Select read_indexer(const Given& given) {
  constexpr Form keys{3, forms::index_keys.axes, "[batch, blocks, head_dim]"};
  Select select{.block_size = given.block_size != 0 ? given.block_size : 1};
  check_range("block_size", select.block_size, 1, max_pooled_tokens);
  select.index_q = Argument("index_q", given.index_q, forms::rows).required().of_floats();
  check_row_limits(select.index_q);
  select.batch = read_batch(select.index_q, given.q_lengths, {});
  select.index_k = Argument("index_k", given.index_k, keys)
                       .required()
                       .of_floats()
                       .of_shape({select.batch.size, 1, given.index_k.shape[1], select.head_dim()});
  select.blocks = select.index_k.shape[token_axis];
  check_range("the number of blocks in index_k", select.blocks, 0,
              std::min(max_scored_blocks, max_length / select.block_size));
  select.weights =
      Argument("weights", given.weights, forms::per_row).of_floats().of_shape(select.index_q.shape);
  select.batch.kv_lengths = read_kv_lengths(given.kv_lengths, select.batch, select.most_keys());
  select.status = read_status(given.status);
  select.tuning = read_select_tuning(given.tuning);
  return select;
}

}  // namespace

std::int64_t Select::most_keys() const { return (blocks + 1) * block_size - 1; }

std::int64_t Select::seen_tokens(std::int64_t sequence, std::int64_t token) const {
  const SequenceLengths lengths = batch.lengths_of(sequence);
  const std::int64_t position =
      lengths.kv_length.value_or(blocks * block_size) - lengths.q_length + token;
  return token < lengths.q_length ? std::max<std::int64_t>(position + 1, 0) : 0;
}

std::int64_t checked_list_length(std::int64_t budget, std::int64_t block_size) {
  check_range("block_size", block_size, 1, max_pooled_tokens);
  check_range("budget", budget, 1, max_length + 1 - block_size);
  require(budget % block_size == 0, "budget is {}, which is no multiple of the block_size of {}",
          budget, block_size);
  return budget + block_size - 1;
}

Select validate(const foveal_score& given) {
  constexpr Form form{3, forms::index_keys.axes, "[batch, q_length, blocks]"};
  Select select = read_indexer(given);
  select.scores = Argument("out", given.out, form, Access::write)
                      .required()
                      .of_dtype({FOVEAL_DTYPE_F32})
                      .of_shape({select.batch.size, 1, select.batch.tokens, select.blocks});
  return select;
}

Select validate(const foveal_top_k& given) {
  constexpr Form scores{2, {sequence_axis, channel_axis}, "[rows, scores]"};
  constexpr Form places{2, {sequence_axis, channel_axis}, "[rows, k]"};
  constexpr Form per_row{1, {sequence_axis}, "[rows]"};
  Select select;
  select.scores = Argument("scores", given.scores, scores).required().of_floats();
  select.batch = {.size = select.scores.shape[sequence_axis], .tokens = 1};
  select.blocks = select.scores.shape[channel_axis];
  select.indices = Argument("out", given.out, places, Access::write)
                       .required()
                       .of_i32()
                       .of_shape({select.batch.size, 1, 1, given.out.shape[1]});
  select.chosen_blocks = select.indices.shape[channel_axis];
  select.batch.kv_lengths = Argument("lengths", given.lengths, per_row)
                                .of_i32()
                                .of_shape(select.scores.shape)
                                .with_values_in(0, select.blocks);
  select.status = read_status(given.status);
  select.tuning = read_select_tuning(given.tuning);
  return select;
}

Select validate(const foveal_select& given) {
  constexpr Form form{4, forms::rows.axes, "[batch, 1, q_length, budget + block_size - 1]"};
  Select select = read_indexer(given);
  const std::int64_t length = checked_list_length(given.budget, select.block_size);
  select.indices = Argument("out", given.out, form, Access::write)
                       .required()
                       .of_i32()
                       .of_shape({select.batch.size, 1, select.batch.tokens, length});
  select.chosen_blocks = given.budget / select.block_size;
  // Blocks of one token leave no padding to fill.
  select.fill_budget = given.fill_budget && select.block_size > 1;
  return select;
}

Traits Select::traits() const {
  return {
      {"the batch", Trait::at_most, batch.size},
      {"the number of queries", Trait::at_most, batch.tokens},
      {"the number of blocks or scores", Trait::at_most, blocks},
      {"the number to choose", Trait::at_most, chosen_blocks},
      {"the number of heads", Trait::same, heads()},
      {"the head size", Trait::same, head_dim()},
      {"fill_budget", Trait::stays_false, std::int64_t{fill_budget}},
      {"tuning.kernel", Trait::same, tuning.kernel},
      {"tuning.key_splits", Trait::same, tuning.key_splits},
      {"index_q having adjacent channels and rows aligned to 16 bytes", Trait::stays_true,
       std::int64_t{index_q.is_vectorized()}},
      {"index_k having adjacent channels and rows aligned to 16 bytes", Trait::stays_true,
       std::int64_t{index_k.is_vectorized()}},
  };
}

}  // namespace foveal::core
