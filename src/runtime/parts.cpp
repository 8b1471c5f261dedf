#include "runtime/parts.hpp"

#include <algorithm>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include "runtime/prepared.hpp"
#include "runtime/transfers.hpp"

namespace foveal::runtime {
namespace {

using core::Tensor;

bool needs_staging(const Tensor& tensor) { return tensor.host != nullptr && !tensor.is_empty(); }

std::uint64_t twin_bytes(const Tensor& tensor) {
  return needs_staging(tensor) ? core::staged_bytes(core::twin_of(tensor)) : 0;
}

// Query heads take turns on the heads of a mask or a layout, so a run of them may use all.
bool is_divided_by_heads(const core::Attend& call) {
  const auto follows_queries = [&](const Tensor& tensor) {
    return tensor.shape[core::head_axis] <= 1 || tensor.shape[core::head_axis] == call.q_heads();
  };
  return follows_queries(call.mask.values) && follows_queries(call.blocks.row_offsets);
}

core::Attend part_of(core::Attend call, std::int64_t part, std::int64_t parts) {
  for (Tensor* tensor : core::Attend::tensors(call)) {
    const std::int64_t heads = tensor->shape[core::head_axis];
    if (heads > 1)
      *tensor = tensor->narrowed(core::head_axis, heads / parts * part, heads / parts * (part + 1));
  }
  return call;
}

// Everything that a part needs while the device works on it.
struct RunningPart {
  RunningPart(core::Device& device, core::Attend part) : transfers(device) {
    SingleCall call(std::move(part));
    for (Tensor* tensor : call.tensors()) {
      if (needs_staging(*tensor)) transfers.stage(*tensor);
    }
    trip = transfers.start(bound.emplace(device, call, call.steps()).bindings());
  }

  Transfers transfers;
  std::optional<BoundOnce> bound;
  std::unique_ptr<core::RoundTrip> trip;  // Last, as its end waits for the device.
};

}  // namespace

std::int64_t parts_for(const core::Attend& call) {
  // A smaller part does not fill a large GPU.
  constexpr std::uint64_t least_part_bytes = std::uint64_t{8} << 20U;
  // All are queued at once, and keep other programs from the device for up to a slice each.
  constexpr std::uint64_t most_parts = 4;
  auto parts =
      static_cast<std::int64_t>(std::min(twin_bytes(call.out) / least_part_bytes, most_parts));
  if (parts < 2) return 1;
  std::uint64_t bytes = 0;
  for (const Tensor* tensor : core::Attend::tensors(call)) bytes += twin_bytes(*tensor);
  // The number of parts depends on the batch, and the kernels on the number of parts.
  if (call.batch_invariant || call.status || call.lse.buffer || !is_divided_by_heads(call) ||
      bytes > core::most_staged_bytes)
    return 1;
  while (call.cache.heads() % parts != 0) --parts;
  return parts;
}

void run_in_parts(core::Device& device, core::Attend call, std::int64_t parts) {
  // Keys and masks go whole, since parts may share them, and large copies are the fastest.
  Transfers common(device);
  for (Tensor* tensor : core::Attend::tensors(call)) {
    const bool has_query_rows =
        tensor == &call.q || tensor == &call.gate || tensor->access != core::Access::read;
    if (needs_staging(*tensor) && !has_query_rows) common.stage(*tensor);
  }
  const std::unique_ptr<core::RoundTrip> common_trip = common.start({});

  std::list<RunningPart> started;
  for (std::int64_t part = 0; part < parts; ++part) {
    device.interrupt().throw_if_requested();
    started.emplace_back(device, part_of(call, part, parts));
  }
  for (const RunningPart& part : started) {
    part.trip->wait();
    part.transfers.write_outputs();
  }
}

}  // namespace foveal::runtime
