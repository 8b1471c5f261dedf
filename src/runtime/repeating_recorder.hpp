// foveal_vulkan_recorder: an engine records the same graph for token after token, so the calls that
// start a graph as they started the last one keep their bindings.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/recorder.hpp"

namespace foveal::runtime {

class RepeatingRecorder {
 public:
  using Validate = std::unique_ptr<Call> (*)(const foveal_operation*);

  explicit RepeatingRecorder(std::shared_ptr<core::Device> device) : recorder_(std::move(device)) {}

  Recorder::Bound bind(const foveal_operation* given, Validate validate);
  // Once the device has run all the calls, or never will. It lets go of their buffers.
  void reset();

 private:
  // One for each of the recorder's bindings, which do not own their buffers.
  struct Remembered {
    std::vector<std::byte> given;  // Empty for a call that its struct does not fully describe.
    std::vector<std::weak_ptr<core::Buffer>> buffers;
    Recorder::Bound bound{};
  };

  [[nodiscard]] bool repeats(const foveal_operation* given);

  Recorder recorder_;
  std::vector<Remembered> remembered_;
  std::size_t calls_ = 0;  // Since the last reset.
  std::vector<std::shared_ptr<core::Buffer>> buffers_in_use_;
};

}  // namespace foveal::runtime
