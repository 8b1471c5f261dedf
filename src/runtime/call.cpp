#include "runtime/call.hpp"

#include "core/faults.hpp"

namespace foveal::runtime {

std::string Call::describe(std::uint32_t faults) const { return core::describe_faults(faults); }

std::vector<core::Tensor*> SingleCall::tensors() { return core::tensors_of(operation_); }

core::Tensor* SingleCall::status() { return core::status_of(operation_); }

// A decode step would otherwise copy the rotary tables of the whole context.
void SingleCall::trim() {
  if (auto* append = std::get_if<core::Append>(&operation_)) core::drop_unused_table_rows(*append);
}

}  // namespace foveal::runtime
