#include "runtime/run.hpp"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "core/overlap.hpp"
#include "runtime/parts.hpp"
#include "runtime/prepared.hpp"
#include "runtime/transfers.hpp"

namespace foveal::runtime {
namespace {

using core::Tensor;

// An input in host memory may overlap an output, and is then read from a copy.
bool is_overwritten(const Tensor& input, const std::vector<Tensor*>& tensors) {
  return std::ranges::any_of(tensors, [&](const Tensor* output) {
    return output->access != core::Access::read && core::spoils(*output, input);
  });
}

// False if the device cannot work on the host's memory.
bool lend(core::Device& device, Tensor& tensor) {
  const auto [begin, end] = tensor.span();
  tensor.buffer = device.borrow({tensor.host + begin, static_cast<std::size_t>(end - begin)});
  if (!tensor.buffer) return false;
  tensor.host = nullptr;
  tensor.offset_bytes -= begin;
  return true;
}

// If a fault may still show while the call runs, the outputs have to wait for the verdict. A cache
// does not wait for its scores alone: with sound lengths, only its new rows can change.
void move_to_device(core::Device& device, const std::vector<Tensor*>& tensors, bool may_fault,
                    Transfers& transfers) {
  const bool protects_caches = may_fault && has_unchecked_numbers(tensors);
  std::vector<std::pair<Tensor*, bool>> needs_copy;
  needs_copy.reserve(tensors.size());
  for (Tensor* tensor : tensors) {
    if (tensor->host == nullptr || tensor->is_empty()) continue;
    const bool waits = tensor->access == core::Access::update ? protects_caches : may_fault;
    needs_copy.emplace_back(
        tensor, tensor->access == core::Access::read ? is_overwritten(*tensor, tensors) : waits);
  }
  for (const auto& [tensor, is_copied] : needs_copy) {
    if (is_copied || !lend(device, *tensor)) transfers.stage(*tensor);
  }
}

void run_steps(core::Device& device, Call& call, Steps steps, Transfers& transfers,
               Transfers::Outputs outputs) {
  const BoundOnce bound(device, call, std::move(steps));
  if (const std::uint32_t faults = transfers.run(bound.bindings(), outputs))
    core::fail(FOVEAL_ERROR_INVALID_ARGUMENT, "{}", call.describe(faults));
}

}  // namespace

void run(core::Device& device, Call& call) {
  const std::vector<Tensor*> tensors = call.tensors();
  check_have_memory(tensors);
  TableRows table_rows;
  call.trim(table_rows);
  table_rows.round_to_f32(tensors);
  const bool needs_status = call.lacks_status();
  if (const core::Attend* attend = call.lone_attend(); attend != nullptr && !needs_status) {
    // A device that borrows the host's memory has no transfers to overlap.
    if (const std::int64_t parts = parts_for(*attend); parts > 1 && !device.borrow({})) {
      run_in_parts(device, *attend, parts);
      return;
    }
  }
  Transfers transfers(device);
  move_to_device(device, tensors, needs_status, transfers);
  if (needs_status) {
    *call.status() = transfers.status();
    if (std::optional<Steps> dry_run = call.dry_run())
      run_steps(device, call, std::move(*dry_run), transfers, Transfers::Outputs::untouched);
  }
  run_steps(device, call, call.steps(), transfers, Transfers::Outputs::written);
}

core::Explanation explain(core::Device& device, Call& call, core::Detail detail) {
  for (Tensor* tensor : call.tensors()) {
    if (tensor->dtype == FOVEAL_DTYPE_F64) tensor->dtype = FOVEAL_DTYPE_F32;
    if (tensor->host != nullptr) *tensor = core::twin_of(*tensor);
  }
  const Steps steps = call.steps();
  core::Explanation whole;
  for (const core::Operation& step : steps.operations) {
    const core::Explanation part = device.explain(step, detail);
    std::ranges::copy(part.steps, std::back_inserter(whole.steps));
    std::ranges::copy(part.passed_over, std::back_inserter(whole.passed_over));
    whole.scratch_bytes = std::max(whole.scratch_bytes, part.scratch_bytes);
  }
  whole.scratch_bytes += static_cast<std::uint64_t>(steps.temporary_bytes);
  return whole;
}

void run(core::Device& device, core::Operation operation) {
  SingleCall call(std::move(operation));
  run(device, call);
}

}  // namespace foveal::runtime
