#include "runtime/call.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/faults.hpp"

namespace foveal::runtime {

std::string Call::describe(std::uint32_t faults) const { return core::describe_faults(faults); }

bool Call::lacks_status() {
  const core::Tensor* word = status();
  return word != nullptr && !*word && (faults_on_values() || has_unchecked_numbers(tensors()));
}

bool has_unchecked_numbers(const std::vector<core::Tensor*>& tensors) {
  return std::ranges::any_of(tensors, [](const core::Tensor* tensor) {
    return (tensor->dtype == FOVEAL_DTYPE_I32 || tensor->dtype == FOVEAL_DTYPE_I64) &&
           tensor->buffer;
  });
}

void check_have_memory(const std::vector<core::Tensor*>& tensors) {
  for (const core::Tensor* tensor : tensors) {
    core::require(
        !*tensor || tensor->is_empty() || tensor->host != nullptr || tensor->buffer != nullptr,
        "{} has neither a buffer nor host memory", tensor->name);
  }
}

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

std::vector<core::Tensor*> AfterAppend::tensors() {
  std::vector<core::Tensor*> all = rest_.tensors();
  const std::vector<core::Tensor*> of_first = core::Append::tensors(first_);
  all.insert(all.end(), of_first.begin(), of_first.end());
  return all;
}

Steps AfterAppend::steps() const {
  Steps steps = rest_.steps();
  core::Append first = first_;
  first.status = *core::status_of(steps.operations.front());
  steps.operations.emplace(steps.operations.begin(), std::move(first));
  return steps;
}

void AfterAppend::trim(TableRows& rows) {
  rows.trim(first_);
  rest_.trim(rows);
}

}  // namespace foveal::runtime
