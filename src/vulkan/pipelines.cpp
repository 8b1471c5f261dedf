#include "vulkan/pipelines.hpp"

#include <cstddef>
#include <future>

#include "vulkan/shader_code.hpp"

namespace foveal::vulkan {
namespace {

// GLSL cannot give the workgroup size and a named constant one id, so the size has a second.
constexpr std::uint32_t workgroup_size_id = 100;

vk::raii::DescriptorSetLayout create_set_layout(const vk::raii::Device& device) {
  const vk::DescriptorSetLayoutBinding binding{
      .descriptorType = vk::DescriptorType::eUniformBufferDynamic,
      .descriptorCount = 1,
      .stageFlags = vk::ShaderStageFlagBits::eCompute};
  return device.createDescriptorSetLayout({.bindingCount = 1, .pBindings = &binding});
}

Flavour flavour_of(const plan::Pipeline& pipeline, bool has_int64) {
  if (pipeline.shader == plan::Shader::decode_subgroup) return Flavour::subgroups;
  if (pipeline.operands == FOVEAL_DTYPE_NONE) return has_int64 ? Flavour::int64 : Flavour::plain;
  if (!pipeline.uses_matrices()) return Flavour::dot2;
  if (pipeline.operands == FOVEAL_DTYPE_F16)
    return pipeline.is_transposed ? Flavour::f16_transposed : Flavour::f16;
  return pipeline.is_transposed ? Flavour::bf16_transposed : Flavour::bf16;
}

std::vector<vk::SpecializationMapEntry> constant_entries() {
  constexpr std::uint32_t word_bytes = sizeof(std::uint32_t);
  std::vector<vk::SpecializationMapEntry> entries{
      {workgroup_size_id, offsetof(plan::Constants, workgroup_threads), word_bytes}};
  for (std::uint32_t id = 0; id < sizeof(plan::Constants) / word_bytes; ++id) {
    entries.push_back({id, id * word_bytes, word_bytes});
  }
  return entries;
}

}  // namespace

Pipelines::Pipelines(const vk::raii::Device& device, Features features, FloatModes modes,
                     vk::PipelineCache cache, std::optional<PipelineStore> store)
    : device_(device),
      features_(features),
      modes_(modes),
      cache_(cache),
      store_(std::move(store)),
      set_layout_(create_set_layout(device)),
      layout_(device.createPipelineLayout({.setLayoutCount = 1, .pSetLayouts = &*set_layout_})) {}

vk::raii::Pipeline Pipelines::compile(plan::Pipeline pipeline,
                                      vk::PipelineCreateFlags flags) const {
  pipeline.constants.flushes_f16 = static_cast<std::uint32_t>(modes_.flushes_f16);
  const spirv::Words code =
      specialized_code(pipeline, flavour_of(pipeline, features_.int64), modes_);
  const vk::raii::ShaderModule module =
      device_.createShaderModule({.codeSize = std::span(code).size_bytes(), .pCode = code.data()});

  const std::vector<vk::SpecializationMapEntry> entries = constant_entries();
  const vk::SpecializationInfo constants{
      .mapEntryCount = static_cast<std::uint32_t>(entries.size()),
      .pMapEntries = entries.data(),
      .dataSize = sizeof pipeline.constants,
      .pData = &pipeline.constants};
  vk::PipelineShaderStageCreateInfo stage{.stage = vk::ShaderStageFlagBits::eCompute,
                                          .module = module,
                                          .pName = "main",
                                          .pSpecializationInfo = &constants};
  const vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups{.requiredSubgroupSize =
                                                                            pipeline.subgroup_size};
  if (pipeline.subgroup_size != 0) {
    if (features_.requires_subgroup_size) stage.pNext = &subgroups;
    stage.flags = vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups;
  }
  // A host may have robust access on. Kernels check their own bounds.
  const vk::PipelineRobustnessCreateInfoEXT unchecked{
      .storageBuffers = vk::PipelineRobustnessBufferBehavior::eDisabled,
      .uniformBuffers = vk::PipelineRobustnessBufferBehavior::eDisabled};
  const vk::ComputePipelineCreateInfo create{
      .pNext = features_.pipeline_robustness ? &unchecked : nullptr,
      .flags = flags,
      .stage = stage,
      .layout = layout_};
  const auto with_cache = [&](vk::PipelineCache cache) -> vk::raii::Pipeline {
    return {
        device_,
        (*device_).createComputePipeline(cache, create, nullptr, *device_.getDispatcher()).value};
  };
  // A pipeline that comes from a cache may have no statistics.
  if (!store_ || flags) return with_cache(cache_);
  store::Hash hash;
  hash.add_bytes(std::as_bytes(std::span(code)))
      .add(pipeline.constants)
      .add(pipeline.subgroup_size);
  return store_->through_cache(device_, hash, with_cache);
}

vk::Pipeline Pipelines::find(const plan::Pipeline& pipeline) {
  const std::scoped_lock lock(mutex_);
  const auto found = compiled_.find(pipeline);
  return found != compiled_.end() ? *found->second : vk::Pipeline();
}

vk::Pipeline Pipelines::get(const plan::Pipeline& pipeline) {
  if (const vk::Pipeline found = find(pipeline)) return found;
  // Compiling takes long, and other threads' pipelines need not wait for it.
  vk::raii::Pipeline made = compile(pipeline, {});  // NOLINT(misc-const-correctness): moved below.
  const std::scoped_lock lock(mutex_);
  return compiled_.try_emplace(pipeline, std::move(made)).first->second;
}

PipelinesByRole Pipelines::get(const std::vector<const plan::Kernel*>& kernels) {
  PipelinesByRole pipelines;
  std::vector<std::pair<plan::Role, std::future<vk::Pipeline>>> missing;
  for (const plan::Kernel* kernel : kernels) {
    if (const vk::Pipeline found = find(kernel->pipeline)) {
      pipelines[kernel->role] = found;
      continue;
    }
    // This thread takes the first, and any for which no other thread can be started.
    const std::launch policy =
        missing.empty() ? std::launch::deferred : std::launch::async | std::launch::deferred;
    missing.emplace_back(kernel->role,
                         std::async(policy, [this, kernel] { return get(kernel->pipeline); }));
  }
  for (auto& [role, pipeline] : missing) pipelines[role] = pipeline.get();
  return pipelines;
}

std::vector<std::pair<std::string, std::uint64_t>> Pipelines::statistics(
    const plan::Pipeline& pipeline) const {
  const vk::raii::Pipeline made =
      compile(pipeline, vk::PipelineCreateFlagBits::eCaptureStatisticsKHR);
  std::vector<std::pair<std::string, std::uint64_t>> figures;
  for (const auto& statistic : device_.getPipelineExecutableStatisticsKHR({.pipeline = made})) {
    if (statistic.format == vk::PipelineExecutableStatisticFormatKHR::eUint64) {
      figures.emplace_back(statistic.name.data(), statistic.value.u64);
    }
  }
  return figures;
}

}  // namespace foveal::vulkan
