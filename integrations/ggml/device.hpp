// Foveal on one of ggml's devices.
#pragma once

#include <foveal/vulkan.h>

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "hooks.hpp"

namespace foveal_ggml {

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
