// Prepares and binds calls as they come, for an engine that knows no shapes in advance.
#pragma once

#include <memory>
#include <vector>

#include "runtime/prepared.hpp"

namespace foveal::runtime {

class Recorder {
 public:
  struct Bound {
    const core::Binding* binding;  // It lasts until the next reset.
    bool reuses_scratch;           // The earlier calls have to end before this one starts.
  };

  explicit Recorder(std::shared_ptr<core::Device> device) : device_(std::move(device)) {}

  Bound bind(Call& call);
  [[nodiscard]] core::Bindings bindings() const { return bindings_; }
  // Once the device has run all the calls, or never will.
  void reset();

 private:
  std::shared_ptr<core::Device> device_;
  std::vector<std::shared_ptr<const core::Binding>> bindings_;
  // Calls take their scratch from it in turn, so only the one that wraps round needs a barrier.
  core::Scratch free_scratch_;
};

}  // namespace foveal::runtime
