#include "runtime/call.hpp"

#include "core/faults.hpp"

namespace foveal::runtime {

std::string Call::describe(std::uint32_t faults) const { return core::describe_faults(faults); }

std::vector<core::Tensor*> SingleCall::tensors() { return core::tensors_of(operation_); }

core::Tensor* SingleCall::status() { return core::status_of(operation_); }

bool SingleCall::faults_on_values() const {
  if (const auto* attend = std::get_if<core::Attend>(&operation_))
    return attend->max_visible_keys != 0;
  const auto* select = std::get_if<core::Select>(&operation_);
  return select != nullptr && select->index_q && select->indices;
}

Steps SingleCall::steps() const {
  Steps steps;
  steps.operations.push_back(operation_);  // A list in braces would copy it twice.
  return steps;
}

// A decode step would otherwise copy the rotary tables of the whole context.
void SingleCall::trim(TableRows& rows) {
  if (auto* append = std::get_if<core::Append>(&operation_)) rows.trim(*append);
  if (auto* pool = std::get_if<core::Pool>(&operation_)) rows.trim(*pool);
}

}  // namespace foveal::runtime
