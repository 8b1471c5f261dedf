// Foveal on one of ggml's devices.
#pragma once

#include <foveal/vulkan.h>

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "hooks.hpp"

namespace foveal_ggml {

// Exhausted memory and a lost device are thrown as ggml's own are. Any other failure aborts.
void check(foveal_status status);
std::shared_ptr<foveal_buffer> create_buffer(foveal_device* device, std::size_t size_bytes);

class Device {
 public:
  explicit Device(foveal_device* adopted) : handle_(adopted, foveal_release_device) {}

  [[nodiscard]] foveal_device* handle() const { return handle_.get(); }
  // Logs each reason once.
  bool can_run(const ggml_tensor& node);

 private:
  std::shared_ptr<foveal_device> handle_;
  std::mutex mutex_;
  std::set<std::string> logged_reasons_;
};

}  // namespace foveal_ggml
