#include "api/boundary.hpp"
#include "layers/kinds.hpp"
#include "runtime/devices.hpp"
#include "runtime/repeating_recorder.hpp"
#include "vulkan/embedding.hpp"

using namespace foveal;  // NOLINT(*-using-namespace): the entry points are outside it.
using api::given;

FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_vulkan_host, user_data);

struct foveal_vulkan_wishes {
  std::shared_ptr<const void> memory;
};

struct foveal_vulkan_recorder {
  runtime::RepeatingRecorder object;
  core::Process process;
};

foveal_status foveal_vulkan_add_wishes(PFN_vkGetInstanceProcAddr get_instance_proc_addr,
                                       VkInstance instance, VkPhysicalDevice physical_device,
                                       VkDeviceCreateInfo* create, foveal_vulkan_wishes** wishes) {
  return api::guarded("device", [&] {
    given(wishes, "wishes") = nullptr;
    // The handle comes first, as `create` must not be left pointing into freed memory.
    auto made = std::make_unique<foveal_vulkan_wishes>();
    made->memory = vulkan::add_wishes(get_instance_proc_addr, instance, physical_device,
                                      given(create, "create"));
    *wishes = made.release();
  });
}

void foveal_vulkan_release_wishes(foveal_vulkan_wishes* wishes) { delete wishes; }

foveal_status foveal_vulkan_adopt_device(const foveal_vulkan_host* host,
                                         const foveal_device_options* options,
                                         foveal_device** device) {
  return api::create("device", device, [&] {
    const auto engine =
        core::read_sized_struct<foveal_vulkan_host>(host, given(host, "host").struct_size);
    const foveal_device_options chosen = api::options_for_adopting(options);
    return runtime::with_tuning(vulkan::adopt_device(engine, chosen), chosen);
  });
}

foveal_status foveal_vulkan_adopt_buffer(foveal_device* device, VkBuffer handle,
                                         uint64_t size_bytes, foveal_buffer** buffer) {
  return api::create("buffer", buffer, [&] {
    return vulkan::adopt_buffer(*given(device, "device").object, handle, size_bytes);
  });
}

foveal_status foveal_vulkan_record(VkCommandBuffer commands, const foveal_binding* binding) {
  return api::record_slices(vulkan::record_slice, commands, binding);
}

foveal_status foveal_vulkan_record_slice(VkCommandBuffer commands, const foveal_binding* binding,
                                         uint32_t slice) {
  return api::record_slices(vulkan::record_slice, commands, binding, slice);
}

foveal_status foveal_vulkan_create_recorder(foveal_device* device,
                                            foveal_vulkan_recorder** recorder) {
  return api::create("recorder", recorder, [&] {
    vulkan::require_vulkan(*given(device, "device").object);
    return runtime::RepeatingRecorder(device->object);
  });
}

foveal_status foveal_vulkan_record_call(foveal_vulkan_recorder* recorder, VkCommandBuffer commands,
                                        const foveal_operation* call,
                                        foveal_vulkan_next_commands next, void* user_data) {
  return api::guarded(layers::name_of(call), [&] {
    core::require(commands != VK_NULL_HANDLE, "the command buffer is null");
    const auto [binding, reuses_scratch] =
        given(recorder, "recorder").object.bind(call, layers::validate);
    if (reuses_scratch) vulkan::record_barrier(commands, *binding);
    for (std::uint32_t slice = 0; slice < binding->slice_count(); ++slice) {
      if (slice > 0 && next != nullptr) commands = next(user_data, commands);
      vulkan::record_slice(commands, *binding, slice);
    }
  });
}

foveal_status foveal_vulkan_reset_recorder(foveal_vulkan_recorder* recorder) {
  return api::guarded("recorder", [&] { given(recorder, "recorder").object.reset(); });
}

void foveal_vulkan_release_recorder(foveal_vulkan_recorder* recorder) { api::release(recorder); }
