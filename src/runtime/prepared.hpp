#pragma once

#include <memory>

#include "core/backend.hpp"

namespace foveal::runtime {

// A back end's prepared operation, behind the checks that every back end needs.
class Prepared {
 public:
  Prepared(core::Device& device, core::Operation signature, core::Coverage coverage);

  [[nodiscard]] std::uint64_t scratch_bytes() const { return compiled_->scratch_bytes(); }
  [[nodiscard]] std::shared_ptr<const core::Binding> bind(const core::Operation& call,
                                                          const core::Scratch& scratch) const;

 private:
  void check_scratch(const core::Operation& call, const core::Scratch& scratch) const;

  core::Operation signature_;
  std::unique_ptr<core::Prepared> compiled_;
};

}  // namespace foveal::runtime
