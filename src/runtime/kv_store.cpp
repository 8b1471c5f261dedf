#include "runtime/kv_store.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/arithmetic.hpp"

namespace foveal::runtime {
namespace {

// The sequences that a reordering both reads and overwrites.
std::set<std::size_t> displaced_sequences(std::span<const std::int32_t> sources) {
  std::set<std::size_t> displaced;
  for (const std::int32_t source : sources) {
    if (sources[static_cast<std::size_t>(source)] != source)
      displaced.insert(static_cast<std::size_t>(source));
  }
  return displaced;
}

}  // namespace

using core::channel_axis;
using core::head_axis;
using core::sequence_axis;
using core::token_axis;

Store::Store(core::Device& device, foveal_dtype dtype, const core::Axes& shape)
    : dtype_(dtype), shape_(shape) {
  buffer_.object = device.create_buffer(sequence_bytes(shape[token_axis]) *
                                        static_cast<std::uint64_t>(shape[sequence_axis]));
}

std::uint64_t Store::head_bytes(std::int64_t slots) const {
  const std::int64_t bytes = slots * shape_[channel_axis] * core::size_of(dtype_);
  return core::round_up(static_cast<std::uint64_t>(bytes), std::uint64_t{sizeof(std::uint32_t)});
}

std::uint64_t Store::sequence_bytes(std::int64_t slots) const {
  return static_cast<std::uint64_t>(shape_[head_axis]) * head_bytes(slots);
}

core::Axes Store::strides() const {
  const std::int64_t head =
      static_cast<std::int64_t>(head_bytes(shape_[token_axis])) / core::size_of(dtype_);
  return {shape_[head_axis] * head, head, shape_[channel_axis], 1};
}

std::uint64_t Store::spare_bytes(std::span<const std::int32_t> sources,
                                 std::span<const std::int64_t> filled_slots) const {
  std::uint64_t bytes = 0;
  for (const std::size_t sequence : displaced_sequences(sources))
    bytes += sequence_bytes(filled_slots[sequence]);
  return bytes;
}

foveal_tensor Store::view(core::KeyRange slots) {
  if (!buffer_.object) return {};
  foveal_tensor tensor{
      .buffer = &buffer_, .dtype = dtype_, .rank = 4, .flags = FOVEAL_TENSOR_EXACT_STRIDES};
  std::ranges::copy(shape_, std::begin(tensor.shape));
  std::ranges::copy(strides(), std::begin(tensor.strides));
  tensor.shape[token_axis] = slots.size();
  tensor.offset_bytes =
      static_cast<std::uint64_t>(slots.begin * shape_[channel_axis] * core::size_of(dtype_));
  return tensor;
}

core::Tensor Store::tensor() const {
  if (!buffer_.object) return {};
  return {.name = "the cache",
          .access = core::Access::update,
          .buffer = buffer_.object,
          .dtype = dtype_,
          .shape = shape_,
          .strides = strides()};
}

void Store::plan_reordering(std::span<const std::int32_t> sources,
                            std::span<const std::int64_t> filled_slots, core::Buffer& spare,
                            std::vector<core::Copy>& copies) const {
  if (!buffer_.object) return;
  // Where a sequence's heads lie in a buffer.
  struct Place {
    std::uint64_t start_bytes, head_bytes;
  };
  const auto stored = [&](std::size_t sequence) {
    const std::int64_t slots = shape_[token_axis];
    return Place{sequence * sequence_bytes(slots), head_bytes(slots)};
  };
  const auto filled_bytes = [&](std::size_t sequence) {
    return head_bytes(filled_slots[sequence]);
  };
  const auto add = [&](core::Copy& copy, std::size_t sequence, Place from, Place to) {
    for (std::uint64_t head = 0; std::cmp_less(head, shape_[head_axis]); ++head) {
      copy.regions.push_back({from.start_bytes + head * from.head_bytes,
                              to.start_bytes + head * to.head_bytes, filled_bytes(sequence)});
    }
  };

  core::Buffer* own = buffer_.object.get();
  core::Copy saved{own, &spare};
  core::Copy moved{own, own};
  core::Copy restored{&spare, own};
  std::map<std::size_t, Place> in_spare;
  std::uint64_t used_bytes = 0;
  for (const std::size_t sequence : displaced_sequences(sources)) {
    in_spare[sequence] = {used_bytes, filled_bytes(sequence)};
    add(saved, sequence, stored(sequence), in_spare[sequence]);
    used_bytes += sequence_bytes(filled_slots[sequence]);
  }
  for (std::size_t sequence = 0; sequence < sources.size(); ++sequence) {
    const auto source = static_cast<std::size_t>(sources[sequence]);
    if (in_spare.contains(source)) {
      add(restored, source, in_spare[source], stored(sequence));
    } else if (source != sequence) {
      add(moved, source, stored(source), stored(sequence));
    }
  }
  copies.insert(copies.end(), {saved, moved, restored});
}

core::Tensor Store::download(std::vector<std::byte>& bytes) const {
  if (!buffer_.object) return {};
  bytes.resize(buffer_.object->size_bytes());
  buffer_.object->read(0, bytes);
  return {.host = bytes.data(), .dtype = dtype_, .shape = shape_, .strides = strides()};
}

}  // namespace foveal::runtime
