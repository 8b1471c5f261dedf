#include "core/pool.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {
namespace {

void read_lengths(const foveal_pool& given, Pool& pool) {
  check_range("new_tokens", given.new_tokens, 0, max_length);
  Tensor new_rows = pool.k;
  if (given.new_tokens != 0) new_rows.shape[token_axis] = given.new_tokens;
  check_row_limits(new_rows);
  pool.batch = read_batch(new_rows, given.q_lengths, {});
  pool.batch.kv_lengths = read_kv_lengths(given.kv_lengths, pool.batch, pool.most_keys());
  require(pool.batch.kv_lengths || pool.capacity() <= pool.most_keys(),
          "out has room for {} blocks, but k has {}", pool.out.shape[token_axis],
          pool.capacity() / pool.block_size);
  if (!pool.is_ring) return;
  require(static_cast<bool>(pool.batch.kv_lengths), "a ring needs kv_lengths");
  const std::int64_t needed = pool.batch.tokens + pool.block_size - 1;
  require(needed <= pool.capacity(),
          "a ring of {} slots is too small for {} new tokens and blocks of {}, which need {}",
          pool.capacity(), pool.batch.tokens, pool.block_size, needed);
}

void check_sequences(const Pool& pool) {
  const std::int64_t sequences =
      pool.rotary.positions.host != nullptr ? pool.batch.size : pool.batch.distinct_sequences();
  for (std::int64_t sequence = 0; pool.batch.is_on_host() && sequence < sequences; ++sequence) {
    const SequenceLengths lengths = pool.batch.lengths_of(sequence);
    const std::int64_t keys = lengths.kv_length.value_or(pool.capacity());
    require(!pool.batch.q_lengths || lengths.q_length <= keys,
            "q_lengths[{}] is {}, but the sequence has only {} keys", sequence, lengths.q_length,
            keys);
    const auto [begin, end] = pool.completed_blocks(sequence);
    for (std::int64_t block = begin; pool.rotary.positions.host != nullptr && block < end;
         ++block) {
      const std::int64_t slot = block * pool.block_size % pool.capacity();
      pool.rotary.check_position({sequence, 0, slot, 0}, sequence, slot);
    }
    const std::int64_t position = (end - 1) * pool.block_size;
    require(!pool.rotary.cos || pool.rotary.positions || begin == end ||
                position < pool.rotary.table_length(),
            "sequence {} has a block at position {}, and the rotary tables have {} rows", sequence,
            position, pool.rotary.table_length());
  }
}

}  // namespace

std::int64_t Pool::most_keys() const {
  return std::min(is_ring ? max_length : capacity(), (out.shape[token_axis] + 1) * block_size - 1);
}

Pool::BlockRange Pool::completed_blocks(std::int64_t sequence) const {
  const SequenceLengths lengths = batch.lengths_of(sequence);
  const std::int64_t keys = lengths.kv_length.value_or(capacity());
  return {std::max<std::int64_t>(keys - lengths.q_length, 0) / block_size, keys / block_size};
}

Pool validate(const foveal_pool& given) {
  constexpr Form pooled{3, forms::index_keys.axes, "[batch, blocks, head_dim]"};
  check_range("block_size", given.block_size, 1, max_pooled_tokens);
  Pool pool{.block_size = given.block_size, .is_ring = given.ring};
  pool.k = Argument("k", given.k, forms::index_keys).required().of_floats();
  pool.out =
      Argument("out", given.out, pooled, Access::update)
          .required()
          .of_floats()
          .of_shape({pool.k.shape[sequence_axis], 1, given.out.shape[1], pool.k.shape.back()});
  read_lengths(given, pool);
  pool.norm = read_norm("norm", given.norm, pool.k);
  Batch slots = pool.batch;
  slots.tokens = pool.capacity();
  pool.rotary = read_rotary(given.rotary, pool.k, slots);
  pool.status = read_status(given.status);
  check_sequences(pool);
  return pool;
}

Traits Pool::traits() const {
  return {{"the batch", Trait::at_most, batch.size},
          {"the number of new tokens", Trait::at_most, batch.tokens},
          {"the head size", Trait::same, k.shape[channel_axis]}};
}

}  // namespace foveal::core
