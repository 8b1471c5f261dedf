#include "layers/onnx_window_cache.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

namespace foveal::layers {

WindowCache::WindowCache(std::int64_t capacity, std::int64_t window,
                         const std::vector<Sequence>& sequences, std::int64_t tokens)
    : tokens_(tokens) {
  // The operator's contract: keys are evicted so many at a time as leave one window.
  const auto resident = [&](std::int64_t length) {
    return length -
           core::round_up(std::max<std::int64_t>(length - capacity, 0), capacity - window + 1);
  };
  needs_temporary_ = std::ranges::any_of(sequences, [&](const Sequence& sequence) {
    const auto [length, new_keys] = sequence;
    return resident(length) - new_keys < std::min(length - new_keys, window - 1);
  });
  runs_.resize(2 * sequences.size());
  for (std::size_t index = 0; index < sequences.size(); ++index) {
    const auto [length, new_keys] = sequences[index];
    const std::int64_t before = resident(length - new_keys);
    const std::int64_t after = resident(length);
    const std::int64_t kept = needs_temporary_ ? before : after - new_keys;
    runs_[index] = {before - kept, kept};
    runs_[sequences.size() + index] = {kept + new_keys - after, after};
    lengths_.push_back(static_cast<std::int32_t>(kept + new_keys));
    slots_ = std::max(slots_, kept + new_keys);
    for (std::int64_t token = 0; token < tokens; ++token)
      positions_.push_back(
          static_cast<std::int32_t>(std::min(length - new_keys + token, length - 1)));
  }
  if (!needs_temporary_) slots_ = capacity;

  for (std::size_t number = 0; number < runs_.size(); ++number) {
    const auto index = static_cast<std::int32_t>(number % sequences.size());
    move_numbers_.insert(move_numbers_.end(),
                         {index, static_cast<std::int32_t>(runs_[number].first), index, 0});
  }
  moves_ = view(move_numbers_, 4);
  std::swap(moves_.shape[core::token_axis], moves_.shape[core::channel_axis]);
  moves_.strides = core::dense_strides(moves_.shape);
}

bool WindowCache::evicts() const {
  return std::ranges::any_of(runs_, [](const Run& run) { return run.first != 0; });
}

core::Tensor WindowCache::view(std::vector<std::int32_t>& numbers, std::int64_t tokens) {
  const core::Axes shape{std::ssize(numbers) / std::max<std::int64_t>(tokens, 1), 1, tokens, 1};
  return {.name = "seqlens_k",
          .host = reinterpret_cast<std::byte*>(numbers.data()),
          .dtype = FOVEAL_DTYPE_I32,
          .shape = shape,
          .strides = core::dense_strides(shape)};
}

// Each index's run has a length of its own, and so a step.
void WindowCache::add_move(StepList& list, std::size_t number, const KeysAndValues& source,
                           const KeysAndValues* destination) const {
  const auto [first, count] = runs_[number];
  if (count == 0 || (first == 0 && destination == nullptr)) return;
  // int8 would need scales, and any other format of bytes will do.
  const auto copied = [&](core::Tensor rows) {
    if (rows.dtype == FOVEAL_DTYPE_I8) rows.dtype = FOVEAL_DTYPE_F8_E4M3;
    return list.view(rows);
  };
  foveal_copy_rows copy{.operation = FOVEAL_COPY_ROWS,
                        .source = {.k = copied(source.keys), .v = copied(source.values)},
                        .moves = {.dtype = FOVEAL_DTYPE_I32, .rank = 2, .shape = {1, 4}},
                        .rows = count};
  if (destination != nullptr)
    copy.destination = {.k = copied(destination->keys), .v = copied(destination->values)};
  // Checking a move would look at each of its rows.
  const auto row = static_cast<std::int64_t>(number);
  std::get<core::CopyRows>(list.add(copy.operation)).moves =
      moves_.narrowed(core::sequence_axis, row, row + 1);
}

KeysAndValues WindowCache::add_moves_before(StepList& list, const KeysAndValues& past,
                                            const KeysAndValues& present) const {
  KeysAndValues worked_on = present;
  if (needs_temporary_) {
    core::Axes shape = present.keys.shape;
    shape[core::token_axis] = slots_;
    worked_on = {list.temporary(present.keys.dtype, shape),
                 list.temporary(present.keys.dtype, shape)};
  }
  const bool is_in_place = !past.keys && !needs_temporary_;
  for (std::size_t index = 0; index < lengths_.size(); ++index)
    add_move(list, index, past.keys ? past : present, is_in_place ? nullptr : &worked_on);
  return worked_on;
}

void WindowCache::add_moves_after(StepList& list, const KeysAndValues& worked_on,
                                  const KeysAndValues& present) const {
  for (std::size_t index = 0; needs_temporary_ && index < lengths_.size(); ++index)
    add_move(list, lengths_.size() + index, worked_on, &present);
}

}  // namespace foveal::layers
