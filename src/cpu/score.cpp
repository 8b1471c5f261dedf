#include "cpu/score.hpp"

#include <algorithm>

#include "cpu/products.hpp"
#include "cpu/row_tiles.hpp"
#include "cpu/rows.hpp"

namespace foveal::cpu {
namespace {

static_assert(run_blocks <= to_signed(most_channels), "A run's scores lie in the rows of totals.");

std::int64_t scored_heads(const core::Select& call) {
  return std::clamp<std::int64_t>(call.heads(), 1, most_tile_rows);
}

// Past the end of the blocks, the last one stands in.
void point_at_blocks(const core::Tensor& keys, std::int64_t sequence, KeyRange blocks,
                     StoredRows& rows) {
  const std::byte* start = keys.host_address({sequence, 0, 0, 0});
  const std::ptrdiff_t step_bytes = keys.stride_bytes(core::token_axis);
  rows.format = format_of(keys);
  rows.count = to_size(std::clamp<std::int64_t>(blocks.size(), 0, tile_keys));
  for (std::size_t row = 0; row < tile_keys; ++row)
    rows.addresses[row] =
        start + std::min(blocks.begin + to_signed(row), blocks.end - 1) * step_bytes;
}

}  // namespace

IndexQueries IndexQueries::read(const core::Select& call, Executor& executor,
                                std::int64_t sequence) {
  const core::Batch& batch = call.batch;
  const std::int64_t keys =
      clamped_number(executor, batch.kv_lengths, sequence,
                     {0, call.most_keys(), call.blocks * call.block_size}, FOVEAL_FAULT_KV_LENGTH);
  const std::int64_t count = clamped_number(executor, batch.q_lengths, sequence,
                                            {0, batch.tokens, batch.tokens}, FOVEAL_FAULT_Q_LENGTH);
  return {sequence, count, keys - count};
}

std::int64_t IndexQueries::seen_tokens(std::int64_t token) const {
  return token < count ? std::max<std::int64_t>(first_position + token + 1, 0) : 0;
}

std::int64_t scored_tokens(const core::Select& call) {
  return to_signed(most_tile_rows) / scored_heads(call);
}

Matrix score_run(const Simd& simd, Workspace& own, const core::Select& call,
                 const IndexQueries& queries, TokenSpan tokens, std::int64_t first_block) {
  const Matrix scores = own.totals.with_columns(run_blocks);
  tokens.count = std::min(tokens.end(), queries.count) - tokens.first;
  if (tokens.count <= 0) return scores;
  const std::int64_t seen_blocks = queries.seen_tokens(tokens.end() - 1) / call.block_size;
  if (seen_blocks <= first_block) return scores;
  std::fill_n(scores.data, to_size(tokens.count) * scores.pitch, 0.0F);

  const Sequence sequence{.index = queries.sequence};
  const Matrix rows = own.queries.with_columns(to_size(call.head_dim()));
  const Matrix products = own.scores.unpadded();
  std::array<float, most_tile_rows> weights;
  std::array<StoredRows, 2> keys;
  for (std::int64_t head = 0; head < call.heads(); head += scored_heads(call)) {
    const RowTile tile{.sequence = &sequence,
                       .first_head = head,
                       .head_step = 1,
                       .heads = std::min(scored_heads(call), call.heads() - head),
                       .first_token = tokens.first,
                       .tokens = tokens.count};
    tile.for_each_row([&](std::size_t row, std::int64_t /*token*/, const core::Axes& index) {
      load_row(simd, call.index_q, index, rows[row]);
      weights[row] = call.weights ? float_at(call.weights, index) : 1;
    });
    const Products multiplier(simd, own, family_for(tile.rows(), call.tuning));
    const std::int64_t step = to_signed(tile_keys);
    for (std::int64_t block = first_block; block < std::min(first_block + run_blocks, seen_blocks);
         block += step) {
      point_at_blocks(call.index_k, queries.sequence, {block, seen_blocks}, keys.front());
      point_at_blocks(call.index_k, queries.sequence, {block + step, seen_blocks}, keys.back());
      keys.front().upcoming = &keys.back();
      multiplier.multiply_keys(rows, tile.rows(), keys.front(), products);
      tile.for_each_row([&](std::size_t row, std::int64_t token, const core::Axes& /*index*/) {
        simd.add_rectified({scores[to_size(token)] + (block - first_block), keys.front().count},
                           products[row], weights[row]);
      });
    }
  }
  return scores;
}

}  // namespace foveal::cpu
