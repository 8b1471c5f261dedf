// A small append that has not run yet. It joins the submission of the attention that follows, which
// halves a decode step's waits for the device.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "core/append.hpp"

namespace foveal::runtime {

class DeferredAppend {
 public:
  // Copies the inputs. Empty if they are large, or if the caller could tell that it has not run.
  static std::optional<DeferredAppend> of(const core::Append& call);

  DeferredAppend(DeferredAppend&&) = default;
  DeferredAppend& operator=(DeferredAppend&&) = default;
  ~DeferredAppend() = default;

  // It may run more than once, if what follows it fails.
  [[nodiscard]] const core::Append& call() const { return call_; }

 private:
  explicit DeferredAppend(core::Append call);

  core::Append call_;
  std::vector<std::vector<std::byte>> inputs_;
};

}  // namespace foveal::runtime
