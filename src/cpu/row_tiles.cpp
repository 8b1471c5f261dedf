#include "cpu/row_tiles.hpp"

#include <algorithm>
#include <bit>

#include "cpu/rows.hpp"

namespace foveal::cpu {

using core::divide_up;

TileShape::TileShape(const core::Attend& call)
    : head_step(call.blocks ? call.blocks.layouts() : 1) {
  const std::int64_t rows = to_signed(
      call.tuning.kernel == FOVEAL_KERNEL_DECODE_TILED ? most_direct_rows : most_tile_rows);
  const std::int64_t sharing_heads = divide_up(call.group_size(), head_step);
  heads = std::clamp<std::int64_t>(sharing_heads, 1, rows);
  head_tiles = std::min(head_step, call.group_size()) * divide_up(sharing_heads, heads);
  tokens = call.indices || call.has_sparse_mask() ? 1 : rows / heads;
  if (call.blocks) tokens = std::min(to_signed(std::bit_floor(to_size(tokens))), call.blocks.size);
}

RowTiles::RowTiles(const core::Attend& call)
    : call_(call),
      shape_(call),
      packed_spans_(call.batch.is_packed() ? to_size(call.batch.size) : 0),
      sequences_(to_size(call.batch.size)) {}

std::int64_t RowTiles::lead_of(const Sequence& sequence) const {
  return call_.blocks ? sequence.query_offset & (shape_.tokens - 1) : 0;
}

KeyRange RowTiles::keys_of(Executor& executor, std::int64_t sequence) const {
  const core::Tensor& starts = call_.batch.kv_starts;
  if (!starts) return {0, call_.kv_length};
  const KeyRange keys{number_at(starts, {sequence, 0, 0, 0}),
                      number_at(starts, {sequence + 1, 0, 0, 0})};
  const bool is_sound = keys.begin >= 0 && keys.end <= call_.cache.capacity() && keys.size() >= 0 &&
                        keys.size() <= call_.kv_length;
  return executor.holds(is_sound, FOVEAL_FAULT_KV_START) ? keys : KeyRange{};
}

void RowTiles::read_lengths(Executor& executor) {
  const core::Batch& batch = call_.batch;
  if (batch.is_packed())
    read_packed_spans(executor, batch, call_.most_sequence_queries(), packed_spans_);
  count_ = queries_ = 0;
  for (std::int64_t index = 0; index < batch.size; ++index) {
    Sequence& sequence = sequences_[to_size(index)];
    sequence = {.index = index, .first_tile = count_, .queries_before = queries_};
    sequence.queries =
        batch.is_packed()
            ? packed_spans_[to_size(index)]
            : TokenSpan{0, clamped_number(executor, batch.q_lengths, index,
                                          {0, batch.tokens, batch.tokens}, FOVEAL_FAULT_Q_LENGTH)};
    const KeyRange keys = keys_of(executor, index);
    sequence.first_key = keys.begin;
    sequence.kv_length = clamped_number(executor, batch.kv_lengths, index,
                                        {0, keys.size(), keys.size()}, FOVEAL_FAULT_KV_LENGTH);
    const std::int64_t offset =
        call_.query_offset.value_or(sequence.kv_length - sequence.queries.count);
    sequence.query_offset =
        clamped_number(executor, call_.query_offsets, index,
                       {-core::max_length, core::max_length, offset}, FOVEAL_FAULT_QUERY_OFFSET);
    if (sequence.queries.count != 0)
      sequence.token_tiles = divide_up(lead_of(sequence) + sequence.queries.count, shape_.tokens);
    count_ += call_.cache.heads() * sequence.token_tiles * shape_.head_tiles;
    queries_ += sequence.queries.count;
  }
}

RowTile RowTiles::at(std::int64_t number) const {
  const Sequence& sequence =
      *std::prev(std::ranges::upper_bound(sequences_, number, {}, &Sequence::first_tile));
  const std::int64_t head_tile = (number - sequence.first_tile) % shape_.head_tiles;
  const std::int64_t token_tile = (number - sequence.first_tile) / shape_.head_tiles;
  const std::int64_t kv_head = token_tile / sequence.token_tiles;
  const std::int64_t from_last = token_tile % sequence.token_tiles;

  const std::int64_t group = call_.group_size();
  const std::int64_t step = shape_.head_step;
  const std::int64_t layouts = std::min(step, group);
  const std::int64_t in_group = head_tile % layouts + head_tile / layouts * shape_.heads * step;
  const std::int64_t end = (sequence.token_tiles - from_last) * shape_.tokens - lead_of(sequence);
  const std::int64_t first_token = std::max<std::int64_t>(end - shape_.tokens, 0);
  return {.sequence = &sequence,
          .kv_head = kv_head,
          .first_head = kv_head * group + in_group,
          .head_step = step,
          .heads = std::min(divide_up(group - in_group, step), shape_.heads),
          .first_token = first_token,
          .tokens = std::min(end, sequence.queries.count) - first_token};
}

}  // namespace foveal::cpu
