// While a sequence has few keys its centre still moves, and the keys so far are stored anew each
// time.
#include <algorithm>

#include "runtime/kv_cache.hpp"
#include "runtime/run.hpp"

namespace foveal::runtime {
namespace {

using core::sequence_axis;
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

core::Tensor per_sequence(std::vector<std::int32_t>& numbers) {
  return dense_view(numbers, FOVEAL_DTYPE_I32, {std::ssize(numbers), 1, 1, 1});
}

}  // namespace

// Empty if no centre moves.
KeyBasis KVCache::basis_after(const core::Append& step) const {
  const auto lengths_of = [&](std::size_t sequence) {
    return step.batch.lengths_of(static_cast<std::int64_t>(sequence));
  };
  std::vector<std::size_t> sampled;
  for (std::size_t sequence = 0; sequence < lengths().size(); ++sequence) {
    if (lengths_of(sequence).q_length != 0 &&
        sequences_.basis.is_sampling(sequence, lengths()[sequence]))
      sampled.push_back(sequence);
  }
  if (sampled.empty()) return {};

  // The step's keys after their norm and rotary, as far as they can be samples.
  core::Append rotation{
      .q = step.k, .batch = step.batch, .q_norm = step.k_norm, .rotary = step.rotary};
  std::vector<std::int32_t> counts;
  std::vector<std::int32_t> totals;
  if (!step.batch.is_packed() && step.batch.tokens > core::center_samples) {
    rotation.batch.tokens = core::center_samples;
    rotation.q = rotation.q.narrowed(token_axis, 0, rotation.batch.tokens);
    rotation.rotary.positions =
        rotation.rotary.positions.narrowed(token_axis, 0, rotation.batch.tokens);
    for (std::size_t sequence = 0; sequence < lengths().size(); ++sequence) {
      counts.push_back(static_cast<std::int32_t>(
          std::min(lengths_of(sequence).q_length, rotation.batch.tokens)));
      totals.push_back(lengths()[sequence] + counts.back());
    }
    rotation.batch.q_lengths = per_sequence(counts);
    rotation.batch.kv_lengths = per_sequence(totals);
  }
  const core::Axes& shape = rotation.q.shape;
  std::vector<float> floats(static_cast<std::size_t>(shape[0] * shape[1] * shape[2] * shape[3]));
  rotation.q_out = dense_view(floats, FOVEAL_DTYPE_F32, shape);
  rotation.q_out.access = core::Access::write;
  run(*device_, rotation);

  KeyBasis basis = sequences_.basis;
  for (const std::size_t sequence : sampled) {
    const core::Axes first = step.batch.row_index(static_cast<std::int64_t>(sequence), 0, 0);
    basis.add_samples(
        sequence,
        rotation.q_out.narrowed(sequence_axis, first[sequence_axis], first[sequence_axis] + 1)
            .narrowed(token_axis, first[token_axis],
                      first[token_axis] + lengths_of(sequence).q_length));
  }
  return basis;
}

void KVCache::refresh_first_keys() {
  std::vector<std::int32_t> counts(stale_keys_.size());
  for (std::size_t sequence = 0; sequence < counts.size(); ++sequence)
    counts[sequence] = std::max(stale_keys_[sequence] - sequences_.oldest[sequence], 0);
  const std::int64_t tokens = std::ranges::max(counts);
  if (tokens == 0) return;
  run_deferred();  // After a roll-back, its keys are among the stale ones.

  KeyBasis& basis = sequences_.basis;
  const std::int64_t sequence_floats = tokens * basis.key_floats();
  std::vector<float> floats(counts.size() * static_cast<std::size_t>(sequence_floats));
  for (std::size_t sequence = 0; sequence < counts.size(); ++sequence) {
    if (counts[sequence] == 0) continue;
    std::copy_n(basis.samples[sequence].begin() + sequences_.oldest[sequence] * basis.key_floats(),
                counts[sequence] * basis.key_floats(),
                floats.begin() + static_cast<std::int64_t>(sequence) * sequence_floats);
  }
  core::Append step{.k = dense_view(floats, FOVEAL_DTYPE_F32,
                                    {options_.batch, tokens, options_.kv_heads, options_.head_dim}),
                    .cache = tensors(),
                    .batch = {.size = options_.batch,
                              .tokens = tokens,
                              .q_lengths = per_sequence(counts),
                              .kv_lengths = per_sequence(stale_keys_)},
                    .basis = basis.change()};
  std::swap(step.k.shape[core::head_axis], step.k.shape[token_axis]);
  std::swap(step.k.strides[core::head_axis], step.k.strides[token_axis]);
  step.cache.v = step.cache.v_scales = {};
  run(*device_, std::move(step));
  std::ranges::fill(stale_keys_, 0);
}

}  // namespace foveal::runtime
