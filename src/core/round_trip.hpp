// The work of a call that the host waits for: uploads, kernels and downloads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/tensor.hpp"

namespace foveal::core {

class Binding;
class Device;

using Bindings = std::span<const std::shared_ptr<const Binding>>;

// A twin stands for a tensor in host memory. It fills the start of a buffer, without gaps.
class RoundTrip {
 public:
  virtual ~RoundTrip() = default;
  virtual void upload(const Tensor& source, const Tensor& twin) = 0;
  // Runs the calls after the uploads, and may return while the device is still at work. The calls
  // and `results` have to last until `wait` returns, or this object is gone.
  virtual void start(Bindings calls, std::span<Tensor> results) = 0;
  // Each of the twins in `results` is then a copy in host memory, which lasts as long as this
  // object.
  virtual void wait() = 0;
};

// Staging memory is locked in place, so calls with more do without.
inline constexpr std::uint64_t most_staged_bytes = std::uint64_t{256} << 20U;

// Waits for each transfer by itself, and so needs no staging memory.
std::unique_ptr<RoundTrip> round_trip_in_steps(Device& device);

// Without a buffer yet. An axis that a broadcast repeats is stored once.
Tensor twin_of(Tensor tensor);
// What a twin takes of staging memory.
std::uint64_t staged_bytes(const Tensor& twin);
// The elements that a twin stores, if they lay at `memory`.
Tensor stored_at(std::byte* memory, const Tensor& twin);

}  // namespace foveal::core
