// While an entry has few keys its centre still moves, and the keys so far are stored anew each
// time.
#include <algorithm>

#include "runtime/kv_cache.hpp"
#include "runtime/run.hpp"

namespace foveal::runtime {
namespace {

using core::entry_axis;
using core::token_axis;

template <class Element>
core::Tensor dense_view(std::vector<Element>& elements, foveal_dtype dtype,
                        const core::Axes& shape) {
  return {.name = "the first keys",
          .host = reinterpret_cast<std::byte*>(elements.data()),
          .dtype = dtype,
          .shape = shape,
          .strides = core::dense_strides(shape)};
}

core::Tensor per_entry(std::vector<std::int32_t>& numbers) {
  return dense_view(numbers, FOVEAL_DTYPE_I32, {std::ssize(numbers), 1, 1, 1});
}

}  // namespace

// Empty if no centre moves.
KeyBasis KVCache::basis_after(const core::Append& step) const {
  const auto lengths_of = [&](std::size_t entry) {
    return step.batch.lengths_of(static_cast<std::int64_t>(entry));
  };
  std::vector<std::size_t> sampled;
  for (std::size_t entry = 0; entry < lengths().size(); ++entry) {
    if (lengths_of(entry).q_length != 0 && sequences_.basis.is_sampling(entry, lengths()[entry]))
      sampled.push_back(entry);
  }
  if (sampled.empty()) return {};

  // The step's keys after their norm and rotary, as far as they can be samples.
  core::Append turn{.q = step.k, .batch = step.batch, .q_norm = step.k_norm, .rotary = step.rotary};
  std::vector<std::int32_t> counts;
  std::vector<std::int32_t> totals;
  if (!step.batch.is_packed() && step.batch.tokens > core::center_samples) {
    turn.batch.tokens = core::center_samples;
    turn.q = turn.q.sliced(token_axis, 0, turn.batch.tokens);
    turn.rotary.positions = turn.rotary.positions.sliced(token_axis, 0, turn.batch.tokens);
    for (std::size_t entry = 0; entry < lengths().size(); ++entry) {
      counts.push_back(
          static_cast<std::int32_t>(std::min(lengths_of(entry).q_length, turn.batch.tokens)));
      totals.push_back(lengths()[entry] + counts.back());
    }
    turn.batch.q_lengths = per_entry(counts);
    turn.batch.kv_lengths = per_entry(totals);
  }
  const core::Axes& shape = turn.q.shape;
  std::vector<float> floats(static_cast<std::size_t>(shape[0] * shape[1] * shape[2] * shape[3]));
  turn.q_out = dense_view(floats, FOVEAL_DTYPE_F32, shape);
  turn.q_out.access = core::Access::write;
  run(*device_, turn);

  KeyBasis basis = sequences_.basis;
  for (const std::size_t entry : sampled) {
    const core::Axes first = step.batch.row_index(static_cast<std::int64_t>(entry), 0, 0);
    basis.add_samples(entry, turn.q_out.sliced(entry_axis, first[entry_axis], first[entry_axis] + 1)
                                 .sliced(token_axis, first[token_axis],
                                         first[token_axis] + lengths_of(entry).q_length));
  }
  return basis;
}

void KVCache::refresh_first_keys() {
  std::vector<std::int32_t> counts(stale_keys_.size());
  for (std::size_t entry = 0; entry < counts.size(); ++entry)
    counts[entry] = std::max(stale_keys_[entry] - sequences_.oldest[entry], 0);
  const std::int64_t tokens = std::ranges::max(counts);
  if (tokens == 0) return;

  KeyBasis& basis = sequences_.basis;
  const std::int64_t entry_floats = tokens * basis.key_floats();
  std::vector<float> floats(counts.size() * static_cast<std::size_t>(entry_floats));
  for (std::size_t entry = 0; entry < counts.size(); ++entry) {
    if (counts[entry] == 0) continue;
    std::copy_n(basis.samples[entry].begin() + sequences_.oldest[entry] * basis.key_floats(),
                counts[entry] * basis.key_floats(),
                floats.begin() + static_cast<std::int64_t>(entry) * entry_floats);
  }
  core::Append step{.k = dense_view(floats, FOVEAL_DTYPE_F32,
                                    {options_.batch, tokens, options_.kv_heads, options_.head_dim}),
                    .cache = tensors(),
                    .batch = {.size = options_.batch,
                              .tokens = tokens,
                              .q_lengths = per_entry(counts),
                              .kv_lengths = per_entry(stale_keys_)},
                    .basis = basis.change()};
  std::swap(step.k.shape[core::head_axis], step.k.shape[token_axis]);
  std::swap(step.k.strides[core::head_axis], step.k.strides[token_axis]);
  step.cache.v = step.cache.v_scales = {};
  run(*device_, std::move(step));
  std::ranges::fill(stale_keys_, 0);
}

}  // namespace foveal::runtime
