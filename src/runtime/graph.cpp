#include "runtime/graph.hpp"

#include <utility>

#include "core/error.hpp"
#include "core/faults.hpp"

namespace foveal::runtime {

void Graph::capture(Call& call) {
  const std::vector<core::Tensor*> tensors = call.tensors();
  check_have_memory(tensors);
  TableRows tables;
  tables.round_to_f32(tensors);
  if (call.lacks_status()) *call.status() = replays_.status();
  Transfers constants(*device_);
  bool has_constants = false;
  for (core::Tensor* tensor : tensors) {
    if (tensor->host == nullptr || tensor->is_empty()) continue;
    core::require(tensor->access == core::Access::read,
                  "{} is in host memory, but a graph writes only to buffers", tensor->name);
    constants.stage(*tensor);
    has_constants = true;
  }
  if (has_constants) {
    static_cast<void>(constants.run({}));
    constants_.push_back(std::move(constants));
  }
  recorder_.bind(call);
}

void Graph::replay() {
  if (const std::uint32_t faults = replays_.run(recorder_.bindings()))
    core::fail(FOVEAL_ERROR_INVALID_ARGUMENT, "{}", core::describe_faults(faults));
}

}  // namespace foveal::runtime
