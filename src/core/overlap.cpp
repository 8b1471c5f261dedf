#include "core/overlap.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>

#include "core/arithmetic.hpp"

namespace foveal::core {
namespace {

// For each stride in bytes, largest first, how many times it can be taken.
using Steps = std::map<std::int64_t, std::int64_t, std::greater<>>;

// Whether the steps from `step` on, which reach `reach` at most, can add up to `distance`.
// NOLINTNEXTLINE(misc-no-recursion): at most nine deep.
bool adds_up(Steps::const_iterator step, std::int64_t reach, std::int64_t distance,
             int& tries_left) {
  if (distance == 0 || reach == 0) return distance == 0;
  const auto [stride, most] = *step;
  const std::int64_t later_reach = reach - stride * most;
  const std::int64_t fewest = divide_up(std::max<std::int64_t>(distance - later_reach, 0), stride);
  for (std::int64_t count = std::min(most, distance / stride); count >= fewest && --tries_left > 0;
       --count) {
    if (adds_up(std::next(step), later_reach, distance - count * stride, tries_left)) return true;
  }
  return false;
}

bool share_memory(const Tensor& a, const Tensor& b) {
  return a.buffer ? a.buffer == b.buffer : a.host != nullptr && b.host != nullptr;
}

std::int64_t memory_start(const Tensor& tensor) {
  return tensor.buffer ? 0 : reinterpret_cast<std::intptr_t>(tensor.host);
}

ByteRange absolute_span(const Tensor& tensor) {
  const std::int64_t start = memory_start(tensor);
  return {start + tensor.span().begin, start + tensor.span().end};
}

}  // namespace

// They meet if steps up from a's first byte and steps down from b's last can close the distance.
bool overlap(const Tensor& a, const Tensor& b) {
  if (!share_memory(a, b) || a.is_empty() || b.is_empty()) return false;
  const ByteRange in_a = absolute_span(a);
  const ByteRange in_b = absolute_span(b);
  if (in_a.end <= in_b.begin || in_b.end <= in_a.begin) return false;
  Steps steps;
  std::int64_t reach = 0;
  for (const Tensor* tensor : {&a, &b}) {
    steps[1] += size_of(tensor->dtype) - 1;
    for (const Axis axis : {sequence_axis, head_axis, token_axis, channel_axis}) {
      if (tensor->strides[axis] != 0)
        steps[std::abs(tensor->stride_bytes(axis))] += tensor->shape[axis] - 1;
    }
    reach += tensor->span().end - tensor->span().begin - 1;
  }
  int tries_left = 100'000;
  return adds_up(steps.begin(), reach, in_b.end - 1 - in_a.begin, tries_left);
}

bool is_same_view(const Tensor& a, const Tensor& b) {
  return share_memory(a, b) &&
         memory_start(a) + a.offset_bytes == memory_start(b) + b.offset_bytes &&
         a.dtype == b.dtype && a.shape == b.shape && a.strides == b.strides;
}

bool spoils(const Tensor& output, const Tensor& other) {
  const bool is_in_place =
      output.works_in_place && other.works_in_place && is_same_view(output, other);
  return !is_in_place && overlap(output, other);
}

}  // namespace foveal::core
