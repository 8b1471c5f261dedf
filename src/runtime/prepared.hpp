#pragma once

#include <memory>
#include <vector>

#include "core/backend.hpp"
#include "runtime/call.hpp"

namespace foveal::runtime {

// A back end's prepared operations for the steps of a call, behind the checks that all back ends
// need.
class Prepared {
 public:
  Prepared(core::Device& device, const Call& signature, core::Coverage coverage);

  [[nodiscard]] std::uint64_t scratch_bytes() const { return scratch_bytes_; }
  [[nodiscard]] std::shared_ptr<const core::Binding> bind(Call& call,
                                                          const core::Scratch& scratch) const;
  // For steps that are known to be covered.
  [[nodiscard]] std::shared_ptr<const core::Binding> bind(Call& call, Steps steps,
                                                          const core::Scratch& scratch) const;

 private:
  void check_covers(const Steps& call) const;
  void check_scratch(Call& call, const core::Scratch& scratch) const;

  Steps signature_;
  std::vector<std::unique_ptr<core::Prepared>> compiled_;
  std::uint64_t scratch_bytes_ = 0;
};

}  // namespace foveal::runtime
