#include "runtime/deferred_append.hpp"

#include <algorithm>
#include <utility>

#include "core/round_trip.hpp"
#include "runtime/call.hpp"
#include "runtime/table_rows.hpp"

namespace foveal::runtime {

std::optional<DeferredAppend> DeferredAppend::of(const core::Append& call) {
  constexpr std::int64_t most_bytes = std::int64_t{256} << 10U;  // Copying more costs a wait.
  const auto bytes_of = [](const core::Tensor& rows) {
    const auto [sequences, heads, tokens, channels] = rows.shape;
    return sequences * heads * tokens * channels * core::size_of(rows.dtype);
  };
  const auto is_input_buffer = [](const core::Tensor* tensor) {
    return tensor->buffer && tensor->access == core::Access::read;
  };
  if (call.q_out || call.status || bytes_of(call.k) + bytes_of(call.v) > most_bytes ||
      std::ranges::any_of(core::Append::tensors(call), is_input_buffer))
    return std::nullopt;
  return DeferredAppend(call);
}

DeferredAppend::DeferredAppend(core::Append call) : call_(std::move(call)) {
  const std::vector<core::Tensor*> tensors = core::Append::tensors(call_);
  check_have_memory(tensors);
  TableRows tables;
  tables.trim(call_);
  tables.round_to_f32(tensors);
  for (core::Tensor* tensor : tensors) {
    if (tensor->host == nullptr || tensor->is_empty()) continue;
    core::Tensor copy = core::twin_of(*tensor);
    copy.host = inputs_.emplace_back(core::staged_bytes(copy)).data();
    core::copy_elements(*tensor, core::stored_at(copy.host, copy));
    *tensor = std::move(copy);
  }
}

}  // namespace foveal::runtime
