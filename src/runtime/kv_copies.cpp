// Moves the sequences of a KVCache: within it, and to a new one.
#include <algorithm>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "runtime/kv_cache.hpp"
#include "runtime/run.hpp"

namespace foveal::runtime {
namespace {

core::Cache part_of(core::Cache cache, std::int64_t sequence, std::int64_t head,
                    std::int64_t heads) {
  for (const auto part : core::CopyRows::parts)
    cache.*part = (cache.*part)
                      .narrowed(core::sequence_axis, sequence, sequence + 1)
                      .narrowed(core::head_axis, head, head + heads);
  return cache;
}

// In pieces that bound the scratch, and that WebGPU can bind. Positions fall by `shift`.
void copy_sequence(core::Device& device, const core::Cache& from, std::int64_t from_sequence,
                   const core::Cache& to, std::int64_t to_sequence, core::KeyRange keys,
                   std::int64_t shift) {
  constexpr std::int64_t piece_bytes = std::int64_t{32} << 20U;
  const std::int64_t row_bytes =
      std::max(from.k.stride_bytes(core::token_axis), from.v.stride_bytes(core::token_axis));
  const std::int64_t piece_rows = piece_bytes / row_bytes;
  const std::int64_t piece_heads =
      std::max<std::int64_t>(piece_rows / std::max(from.capacity(), to.capacity()), 1);
  for (std::int64_t head = 0; head < from.heads(); head += piece_heads) {
    const std::int64_t heads = std::min(piece_heads, from.heads() - head);
    for (std::int64_t first = keys.begin; first < keys.end; first += piece_rows) {
      std::array move{0, static_cast<std::int32_t>(first), 0,
                      static_cast<std::int32_t>(first - shift)};
      run(device, core::CopyRows{.source = part_of(from, from_sequence, head, heads),
                                 .other = part_of(to, to_sequence, head, heads),
                                 .moves = {.name = "moves",
                                           .host = reinterpret_cast<std::byte*>(move.data()),
                                           .dtype = FOVEAL_DTYPE_I32,
                                           .shape = {1, 1, 1, 4},
                                           .strides = {0, 0, 0, 1}},
                                 .rows = std::min(piece_rows, keys.end - first)});
    }
  }
}

}  // namespace

KVCache::Sequences KVCache::Sequences::picked(std::span<const std::int32_t> entries) const {
  Sequences result{.last_tokens = last_tokens, .basis = basis.picked(entries)};
  for (const auto member : {&Sequences::lengths, &Sequences::oldest, &Sequences::last_counts}) {
    if ((this->*member).empty()) continue;
    for (const std::int32_t sequence : entries)
      (result.*member).push_back((this->*member)[static_cast<std::size_t>(sequence)]);
  }
  return result;
}

void KVCache::check_sequences(std::span<const std::int32_t> entries) const {
  for (std::size_t at = 0; at < entries.size(); ++at) {
    core::require(entries[at] >= 0 && entries[at] < options_.batch,
                  "entries[{}] is {}, outside the range 0 to {}", at, entries[at],
                  options_.batch - 1);
  }
}

void KVCache::check_first_key(std::int64_t first_key) const {
  core::require(first_key == 0 || !is_ring(), "first_key is {}, but a ring takes none", first_key);
  core::check_range("first_key", first_key, 0, std::ranges::max(lengths()));
}

void KVCache::reorder(std::span<const std::int32_t> entries) {
  check_count(entries.size(), "entries");
  check_sequences(entries);
  bring_up_to_date();
  std::vector<std::int64_t> filled(entries.size());
  for (std::size_t sequence = 0; sequence < entries.size(); ++sequence)
    filled[sequence] = std::min<std::int64_t>(lengths()[sequence], options_.capacity);
  // All memory is taken before anything moves.
  std::uint64_t spare_bytes = 0;
  for (const Store& store : stores_)
    spare_bytes = std::max(spare_bytes, store.spare_bytes(entries, filled));
  const std::shared_ptr<core::Buffer> spare = device_->create_buffer(spare_bytes);
  Sequences reordered = sequences_.picked(entries);

  std::vector<core::Copy> copies;
  for (const Store& store : stores_) store.plan_reordering(entries, filled, *spare, copies);
  device_->copy(copies);
  sequences_ = std::move(reordered);
}

KVCache KVCache::copied(std::span<const std::int32_t> entries, std::int64_t first_key,
                        std::int64_t capacity) {
  std::vector<std::int32_t> all(lengths().size());
  std::iota(all.begin(), all.end(), 0);
  if (entries.empty()) entries = all;
  check_sequences(entries);
  check_first_key(first_key);
  bring_up_to_date();
  foveal_kv_cache_options options = options_;
  options.batch = std::ssize(entries);
  if (capacity != 0) options.capacity = capacity;
  KVCache copy(device_, options);
  Sequences& kept = copy.sequences_ = sequences_.picked(entries);
  for (std::size_t sequence = 0; sequence < entries.size(); ++sequence) {
    std::int32_t& length = kept.lengths[sequence];
    length = std::max(length - static_cast<std::int32_t>(first_key), 0);
    core::require(is_ring() || length <= options.capacity,
                  "sequence {} has {} keys, more than the capacity of {}", entries[sequence],
                  length, options.capacity);
    kept.oldest[sequence] =
        std::max(kept.oldest[sequence], length - static_cast<std::int32_t>(options.capacity));
    // The centre stays where the dropped keys put it.
    if (first_key != 0 && kept.basis) kept.basis.samples[sequence].clear();
    if (!kept.last_counts.empty())
      kept.last_counts[sequence] = std::min(kept.last_counts[sequence], length);
    copy_sequence(*device_, tensors(), entries[sequence], copy.tensors(),
                  static_cast<std::int64_t>(sequence),
                  {first_key + kept.oldest[sequence], first_key + length}, first_key);
  }
  return copy;
}

void KVCache::grow(std::int64_t capacity) {
  core::check_range("capacity", capacity, options_.capacity, core::max_length);
  if (capacity != options_.capacity) *this = copied({}, 0, capacity);
}

}  // namespace foveal::runtime
