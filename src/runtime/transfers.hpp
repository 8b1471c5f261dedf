// Gives tensors in host memory twins on the device, and carries their contents there and back.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/backend.hpp"

namespace foveal::runtime {

class Transfers {
 public:
  enum class Outputs : std::uint8_t { written, untouched };

  explicit Transfers(core::Device& device) : device_(&device) {}

  // The tensor becomes its twin, whose buffer lasts as long as this object.
  void stage(core::Tensor& tensor);
  // A word that is zero at the start of each run.
  core::Tensor status();
  // Returns the faults. The outputs are written all together, and only if there are none.
  [[nodiscard]] std::uint32_t run(core::Bindings calls, Outputs outputs = Outputs::written);

  // The halves of `run`, between which the host can do other work, and then waits for the trip.
  // The calls and this object have to outlast it.
  [[nodiscard]] std::unique_ptr<core::RoundTrip> start(core::Bindings calls,
                                                       Outputs outputs = Outputs::written);
  void write_outputs() const;

 private:
  struct Staged {
    core::Tensor original, twin;
    core::LeasedBuffer memory;
  };

  core::Device* device_;
  std::vector<Staged> staged_;
  core::Tensor status_;
  std::vector<core::Tensor> results_;
};

}  // namespace foveal::runtime
