#include "kernels.hpp"

#include <array>

namespace foveal::ort {
namespace {

// It changes nothing of its own when it runs, so threads can share a session.
struct Kernel : OrtKernelImpl {
  SharedDevice device;
  NodeRunner run;
};

OrtStatus* ORT_API_CALL run_kernel(OrtKernelImpl* self, OrtKernelContext* context) noexcept {
  const auto& kernel = *static_cast<Kernel*>(self);
  return guarded([&] { kernel.run(Call(context, &kernel.device)); });
}

template <const Operator& (*Describe)()>
OrtStatus* ORT_API_CALL create_kernel(void* device, const OrtKernelInfo* info,
                                      OrtKernelImpl** kernel) noexcept {
  const OrtKernelImpl functions{
      .ort_version_supported = api_version,
      .Compute = run_kernel,
      .Release = [](OrtKernelImpl* self) noexcept { delete static_cast<Kernel*>(self); }};
  return guarded([&] {
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `guarded` handles it.
    *kernel = new Kernel{functions, *static_cast<SharedDevice*>(device),
                         Describe().make_runner(KernelAttributes(info))};
  });
}

struct Registration {
  const Operator& (*describe)();
  OrtKernelCreateFunc create;
};

constexpr std::array<Registration, 4> registrations{
    {{sparse_attention, create_kernel<sparse_attention>},
     {group_query_attention, create_kernel<group_query_attention>},
     {attention, create_kernel<attention>},
     {multi_head_attention, create_kernel<multi_head_attention>}}};

// On the CPU every tensor is ONNX Runtime's own, so nothing is copied.
Owned<OrtKernelDef> define_kernel(const Operator& op, bool is_on_cpu) {
  const OrtEpApi& ep = ep_api();
  const auto owned = own(ep.ReleaseKernelDefBuilder, ep.CreateKernelDefBuilder);
  OrtKernelDefBuilder* builder = owned.get();
  check(ep.KernelDefBuilder_SetExecutionProvider(builder, provider_name));
  check(ep.KernelDefBuilder_SetDomain(builder, op.domain));
  check(ep.KernelDefBuilder_SetOperatorType(builder, op.name));
  check(ep.KernelDefBuilder_SetSinceVersion(builder, op.first_version, op.last_version));
  for (std::size_t index = 0; index < op.inputs.size(); ++index) {
    if (is_on_cpu || op.inputs[index].home == Home::host)
      check(ep.KernelDefBuilder_SetInputMemType(builder, index, OrtMemTypeCPUInput));
  }
  for (std::size_t index = 0; index < output_count; ++index) {
    if (is_on_cpu || index == main_output)
      check(ep.KernelDefBuilder_SetOutputMemType(builder, index, OrtMemTypeCPUOutput));
  }
  return own(ep.ReleaseKernelDef, ep.KernelDefBuilder_Build, builder);
}

}  // namespace

Owned<OrtKernelRegistry> make_kernel_registry(SharedDevice& device) {
  auto registry = own(ep_api().ReleaseKernelRegistry, ep_api().CreateKernelRegistry);
  for (const auto& [describe, create] : registrations) {
    const auto definition = define_kernel(describe(), is_cpu(device->info()));
    check(ep_api().KernelRegistry_AddKernel(registry.get(), definition.get(), create, &device));
  }
  return registry;
}

const Operator* operator_of(const OrtNode* node) {
  const std::string_view domain = get<const char*>(api().Node_GetDomain, node);
  const std::string_view name = get<const char*>(api().Node_GetOperatorType, node);
  for (const Registration& registration : registrations) {
    const Operator& op = registration.describe();
    if (domain == op.domain && name == op.name) return &op;
  }
  return nullptr;
}

}  // namespace foveal::ort
