#pragma once

#include <cstddef>
#include <cstdint>

#include "webgpu/context.hpp"

namespace foveal::webgpu {

// A buffer through which the host reads what commands have copied into it.
class Readback {
 public:
  Readback(Context& context, std::uint64_t size_bytes);
  Readback(const Readback&) = delete;
  Readback& operator=(const Readback&) = delete;
  ~Readback();

  [[nodiscard]] WGPUBuffer handle() { return buffer_->get(); }
  // Once. It waits for the submission that fills it. The bytes last as long as this object.
  [[nodiscard]] const std::byte* map(WGPUSubmissionIndex submission);

 private:
  const Context& context_;
  std::size_t size_bytes_;
  core::Recycler<Owned<WGPUBufferImpl>>::Lease buffer_;
  bool is_mapped_ = false;
};

}  // namespace foveal::webgpu
