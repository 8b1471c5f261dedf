#include "core/append.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "core/limits.hpp"

namespace foveal::core {
namespace {

void check_positions(const Rotary& rotary, Batch batch) {
  batch.kv_lengths = {};  // They do not matter here, so they may be on the device.
  if (rotary.positions.host == nullptr || !batch.is_on_host()) return;
  for (std::int64_t sequence = 0; sequence < batch.size; ++sequence) {
    for (std::int64_t token = 0; token < batch.lengths_of(sequence).q_length; ++token) {
      rotary.check_position(batch.row_index(sequence, 0, token), sequence, token);
    }
  }
}

void check_pages_are_written_once(const Append& append) {
  if (append.cache.page_table.host == nullptr) return;
  std::vector<std::pair<std::int64_t, std::int64_t>> slots;  // Page and token.
  for (std::int64_t sequence = 0; sequence < append.batch.size; ++sequence) {
    const SequenceLengths lengths = append.batch.lengths_of(sequence);
    for (std::int64_t token = 0; token < lengths.q_length; ++token) {
      const Axes slot = append.cache.index_of(sequence, 0, lengths.past() + token);
      slots.emplace_back(slot[sequence_axis], slot[token_axis]);
    }
  }
  std::ranges::sort(slots);
  if (const auto twice = std::ranges::adjacent_find(slots); twice != slots.end()) {
    fail(FOVEAL_ERROR_INVALID_ARGUMENT, "page_table sends two new rows to slot {} of page {}",
         twice->second, twice->first);
  }
}

void check_sequence(const Append& append, std::int64_t sequence) {
  const SequenceLengths lengths = append.batch.lengths_of(sequence);
  const std::int64_t rows = lengths.q_length;
  const std::int64_t keys = lengths.kv_length.value_or(rows);
  if (rows == 0) return;
  require(keys >= rows, "kv_lengths[{}] is {}, but must count the sequence's {} new rows too",
          sequence, keys, rows);
  require(keys <= append.most_keys() && rows <= append.most_sequence_rows(),
          "sequence {} has {} new rows, past the capacity of {}", sequence, rows,
          append.cache.capacity());
  const Rotary& rotary = append.rotary;
  require(!rotary.cos || rotary.positions || keys <= rotary.table_length(),
          "sequence {} reaches position {}, and the rotary tables have {} rows", sequence, keys - 1,
          rotary.table_length());
  check_pages(append.cache, sequence, {keys - rows, keys});
}

// The members that both operations have.
template <class Given>
void read_positions(const Given& given, const Tensor& rows, Append& append) {
  append.batch.kv_lengths = read_kv_lengths(given.kv_lengths, append.batch, append.most_keys());
  append.rotary = read_rotary(given.rotary, rows, append.batch);
  append.status = read_status(given.status);
  append.q.works_in_place = append.q_out.works_in_place = true;
  check_positions(append.rotary, append.batch);
  if (!append.batch.is_on_host()) return;
  const std::int64_t sequences = append.cache.page_table.host != nullptr
                                     ? append.batch.size
                                     : append.batch.distinct_sequences();
  for (std::int64_t sequence = 0; sequence < sequences; ++sequence)
    check_sequence(append, sequence);
  check_pages_are_written_once(append);
}

void read_keys_and_values(const foveal_append& given, Append& append) {
  const Form& form = row_form(given.q_starts);
  append.k = Argument("k", given.k, form).required().of_floats();
  check_row_limits(append.k);
  append.batch = read_batch(append.k, given.q_lengths, given.q_starts);
  append.cache = read_cache({"k_cache", "v_cache", given.k_cache, given.v_cache, given.k_scales,
                             given.v_scales, given.page_table, given.ring},
                            append.k, append.batch.size, Access::update);
  require(append.cache.heads() == append.k.shape[head_axis], "k_cache has {} heads, and k has {}",
          append.cache.heads(), append.k.shape[head_axis]);
  require(static_cast<bool>(append.cache.v) == (given.v.dtype != FOVEAL_DTYPE_NONE),
          "v and v_cache go together, but only one is given");
  for (const Tensor* cached : {&append.cache.k, &append.cache.v}) {
    require(!*cached || cache_format(cached->dtype).can_append,
            "{} is {}, which Foveal reads but does not write", cached->name,
            name_of(cached->dtype));
  }
  Axes values = append.k.shape;
  values[channel_axis] = append.cache.v.channels();
  append.v = Argument("v", given.v, form).of_floats().of_shape(values);
}

void read_queries(const foveal_append& given, Append& append) {
  const Form& form = row_form(given.q_starts);
  Argument q("q", given.q, form);
  append.q = q.of_floats();
  Axes queries = append.k.shape;
  queries[head_axis] = append.q.shape[head_axis];
  q.of_shape(queries);
  if (append.q) check_row_limits(append.q);
  require(static_cast<bool>(append.q) == (given.q_out.dtype != FOVEAL_DTYPE_NONE),
          "q and q_out go together, but only one is given");
  append.q_out = Argument("q_out", given.q_out, form, output_access(append.batch))
                     .of_floats()
                     .of_shape(queries);
}

}  // namespace

std::int64_t BasisChange::rotation_for(const CacheFormat& format, std::int64_t channels) {
  constexpr std::int64_t widest_rotation = 128;
  // Each number of fp8 has an exponent of its own, so no channel sets another's scale.
  return format.scale_channels != 0 && channels % 8 == 0 ? std::gcd(channels, widest_rotation) : 0;
}

std::int64_t Append::most_keys() const { return k ? cache.most_keys() : max_length; }

Append validate(const foveal_append& given) {
  Append append;
  read_keys_and_values(given, append);
  read_queries(given, append);
  append.q_norm = read_norm("q_norm", given.q_norm, append.q);
  append.k_norm = read_norm("k_norm", given.k_norm, append.k);
  read_positions(given, append.k, append);
  return append;
}

Append validate(const foveal_norm_rotary& given) {
  const Form& form = row_form(given.q_starts);
  Append append;
  append.q = Argument("x", given.x, form).required().of_floats();
  check_row_limits(append.q);
  append.batch = read_batch(append.q, given.q_lengths, given.q_starts);
  append.q_out = Argument("out", given.out, form, output_access(append.batch))
                     .required()
                     .of_floats()
                     .of_shape(append.q.shape);
  append.q_norm = read_norm("norm", given.norm, append.q);
  read_positions(given, append.q, append);
  return append;
}

Traits Append::traits() const {
  return {
      {"having a cache", Trait::same_flag, std::int64_t{static_cast<bool>(k)}},
      {"the batch", Trait::at_most, batch.size},
      {"the number of new tokens", Trait::at_most, batch.tokens},
      {"the number of query heads", Trait::same, q.shape[head_axis]},
      {"the number of KV heads", Trait::same, k.shape[head_axis]},
      {"the head size", Trait::same, (k ? k : q).shape[channel_axis]},
      {"the head size of v", Trait::same, v.shape[channel_axis]},
      {"ring", Trait::same_flag, std::int64_t{cache.is_ring}},
      {"having a cache of 4 bits", Trait::same_flag, std::int64_t{has_nibbles}},
      {"having scales", Trait::same_flag, std::int64_t{terms.use == ChannelTerms::scales}},
  };
}

}  // namespace foveal::core
