// Prepares and binds calls as they come, for an engine that knows no shapes in advance.
#pragma once

#include <memory>
#include <vector>

#include "runtime/prepared.hpp"

namespace foveal::runtime {

class Recorder {
 public:
  struct Bound {
    const core::Binding* binding;  // It lasts as long as its call is kept.
    bool reuses_scratch;           // The earlier calls have to end before this one starts.
  };

  explicit Recorder(std::shared_ptr<core::Device> device) : device_(std::move(device)) {}

  Bound bind(Call& call);
  [[nodiscard]] core::Bindings bindings() const { return bindings_; }
  // The device has run the later calls, or never will.
  void keep_first(std::size_t calls);

 private:
  std::shared_ptr<core::Device> device_;
  std::vector<std::shared_ptr<const core::Binding>> bindings_;
  // Calls take their scratch from it in turn, so only the one that wraps round needs a barrier.
  core::Scratch free_scratch_;
  std::vector<core::Scratch> free_after_;  // For each binding.
};

}  // namespace foveal::runtime
