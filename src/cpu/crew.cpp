#include "cpu/crew.hpp"

#include "cpu/rows.hpp"

namespace foveal::cpu {

Crew::Crew(const Simd& simd, std::size_t threads) : simd_(simd), pool_(threads) {
  for (std::size_t thread = 0; thread < threads; ++thread)
    workspaces_.emplace_back(std::make_unique_for_overwrite<Workspace>())->thread = thread;
}

void Crew::report_faults(const core::Tensor* status) {
  const std::int32_t faults = faults_.exchange(0);
  if (faults != 0 && status != nullptr && *status)
    write_at(status->host_address({}), number_at(*status, {}) | faults);
}

}  // namespace foveal::cpu
