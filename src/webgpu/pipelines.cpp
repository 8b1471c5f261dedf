#include "webgpu/pipelines.hpp"

#include <utility>
#include <vector>

namespace foveal::webgpu {
namespace {

Owned<WGPUBindGroupLayoutImpl> layout_of(const Context& context, const wgsl::Program& program) {
  std::vector<WGPUBindGroupLayoutEntry> entries;
  const auto add = [&](WGPUBufferBindingType type) {
    entries.push_back({.binding = static_cast<std::uint32_t>(entries.size()),
                       .visibility = WGPUShaderStage_Compute,
                       .buffer = {.type = type}});
  };
  add(WGPUBufferBindingType_Uniform);
  for (const bool is_read_only : program.is_read_only)
    add(is_read_only ? WGPUBufferBindingType_ReadOnlyStorage : WGPUBufferBindingType_Storage);
  const WGPUBindGroupLayoutDescriptor descriptor{.entryCount = entries.size(),
                                                 .entries = entries.data()};
  return own(context.api.DeviceCreateBindGroupLayout(context.device(), &descriptor),
             context.api.BindGroupLayoutRelease);
}

Owned<WGPUComputePipelineImpl> compile(const Context& context, const wgsl::Program& program,
                                       WGPUBindGroupLayout group) {
  const Api& api = context.api;
  const WGPUShaderSourceWGSL source{.chain = {.sType = WGPUSType_ShaderSourceWGSL},
                                    .code = view_of(program.source)};
  const WGPUShaderModuleDescriptor of_module{.nextInChain = &source.chain,
                                             .label = view_of(program.label)};
  const auto module =
      own(api.DeviceCreateShaderModule(context.device(), &of_module), api.ShaderModuleRelease);
  const WGPUPipelineLayoutDescriptor of_layout{.bindGroupLayoutCount = 1,
                                               .bindGroupLayouts = &group};
  const auto layout =
      own(api.DeviceCreatePipelineLayout(context.device(), &of_layout), api.PipelineLayoutRelease);
  const WGPUComputePipelineDescriptor of_pipeline{
      .label = view_of(program.label),
      .layout = layout.get(),
      .compute = {.module = module.get(), .entryPoint = view_of("main")}};
  return own(api.DeviceCreateComputePipeline(context.device(), &of_pipeline),
             api.ComputePipelineRelease);
}

}  // namespace

const Pipeline& Pipelines::get(const wgsl::Program& program) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = compiled_.find(program.id); found != compiled_.end()) return found->second;
  Pipeline made{{nullptr, nullptr}, {nullptr, nullptr}};
  context_->checked("compile a kernel", [&] {
    made.layout = layout_of(*context_, program);
    made.handle = compile(*context_, program, made.layout.get());
  });
  return compiled_.emplace(program.id, std::move(made)).first->second;
}

}  // namespace foveal::webgpu
