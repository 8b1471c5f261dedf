#include "api/boundary.hpp"
#include "runtime/devices.hpp"
#include "webgpu/embedding.hpp"

using namespace foveal;  // NOLINT(*-using-namespace): the entry points are outside it.
using api::given;

FOVEAL_FIRST_RELEASE_ENDS_WITH(foveal_webgpu_host, user_data);

foveal_status foveal_webgpu_adopt_device(const foveal_webgpu_host* host,
                                         const foveal_device_options* options,
                                         foveal_device** device) {
  return api::create("device", device, [&] {
    const auto engine =
        core::read_sized_struct<foveal_webgpu_host>(host, given(host, "host").struct_size);
    const foveal_device_options chosen = api::options_for_adopting(options);
    return runtime::with_tuning(webgpu::adopt_device(engine, chosen), chosen);
  });
}

foveal_status foveal_webgpu_adopt_buffer(foveal_device* device, WGPUBufferImpl* handle,
                                         foveal_buffer** buffer) {
  return api::create("buffer", buffer,
                     [&] { return webgpu::adopt_buffer(*given(device, "device").object, handle); });
}

foveal_status foveal_webgpu_record(WGPUComputePassEncoderImpl* pass,
                                   const foveal_binding* binding) {
  return api::record_slices(webgpu::record_slice, pass, binding);
}

foveal_status foveal_webgpu_record_slice(WGPUComputePassEncoderImpl* pass,
                                         const foveal_binding* binding, uint32_t slice) {
  return api::record_slices(webgpu::record_slice, pass, binding, slice);
}
