#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/backend.hpp"
#include "runtime/call.hpp"

namespace foveal::runtime {

// A back end's prepared operations for the steps of a call, behind the checks that all back ends
// need.
class Compiled {
 public:
  // For these steps alone, from what the device remembers.
  Compiled(core::Device& device, const Steps& steps);
  Compiled(core::Device& device, const Steps& signature, core::Coverage coverage);

  [[nodiscard]] std::uint64_t scratch_bytes() const;
  // For steps that are known to be covered.
  [[nodiscard]] std::shared_ptr<const core::Binding> bind(Call& call, Steps steps,
                                                          const core::Scratch& scratch) const;

 private:
  void check_scratch(const std::vector<core::Tensor*>& tensors, const core::Scratch& scratch) const;

  std::vector<std::shared_ptr<const core::Prepared>> operations_;
  std::int64_t temporary_bytes_;
};

// Steps that are bound for one run, with scratch from the device's pool.
class BoundOnce {
 public:
  BoundOnce(core::Device& device, Call& call, Steps steps);

  [[nodiscard]] core::Bindings bindings() const { return {&binding_, 1}; }

 private:
  std::optional<core::LeasedBuffer> scratch_;
  std::shared_ptr<const core::Binding> binding_;
};

// The operations for any later call that a signature covers.
class Prepared {
 public:
  Prepared(core::Device& device, const Call& signature, core::Coverage coverage);

  [[nodiscard]] std::uint64_t scratch_bytes() const { return compiled_.scratch_bytes(); }
  [[nodiscard]] std::shared_ptr<const core::Binding> bind(Call& call,
                                                          const core::Scratch& scratch) const;

 private:
  void check_covers(const Steps& call) const;

  Steps signature_;
  Compiled compiled_;
};

}  // namespace foveal::runtime
