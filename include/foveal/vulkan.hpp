// C++ over the recorder of vulkan.h.
#pragma once

#include <foveal/vulkan.h>

#include <exception>
#include <foveal/foveal.hpp>
#include <functional>
#include <memory>

namespace foveal {

// See foveal_vulkan_recorder. Copies of this object are the same recorder.
class VulkanRecorder {
 public:
  using NextCommands = std::function<VkCommandBuffer(VkCommandBuffer)>;

  explicit VulkanRecorder(const Device& device)
      : handle_(detail::own(foveal_vulkan_release_recorder, foveal_vulkan_create_recorder,
                            device.handle())) {}

  // What `next` throws is passed on.
  template <class Operation>
  void record(VkCommandBuffer commands, Operation call, const NextCommands& next = {}) {
    Callback callback{&next, nullptr};
    const foveal_status status = foveal_vulkan_record_call(
        handle_.get(), commands, detail::header(call), next ? &Callback::call : nullptr, &callback);
    if (callback.failure) std::rethrow_exception(callback.failure);
    detail::check(status);
  }
  void reset() { detail::check(foveal_vulkan_reset_recorder(handle_.get())); }
  [[nodiscard]] foveal_vulkan_recorder* handle() const { return handle_.get(); }

 private:
  struct Callback {
    const NextCommands* next;
    std::exception_ptr failure;

    static VkCommandBuffer call(void* user_data, VkCommandBuffer commands) {
      auto& self = *static_cast<Callback*>(user_data);
      try {
        return (*self.next)(commands);
      } catch (...) {
        self.failure = std::current_exception();
        return VK_NULL_HANDLE;
      }
    }
  };

  std::shared_ptr<foveal_vulkan_recorder> handle_;
};

}  // namespace foveal
