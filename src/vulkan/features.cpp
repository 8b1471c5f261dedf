#include "vulkan/features.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "core/error.hpp"
#include "vulkan/physical_device.hpp"

namespace foveal::vulkan {
namespace {

// A VkBool32 in a struct of features.
struct Place {
  VkStructureType type;
  std::size_t struct_bytes;
  std::size_t offset_bytes;
};

// A feature can be set in a struct of its own, or in that of the Vulkan version that took it in.
struct Switch {
  bool Features::* group;  // Null for what every kernel needs.
  Place own;
  std::optional<Place> in_version;
  const char* extension = nullptr;
};

#define PLACE(Struct, member)                                                        \
  Place {                                                                            \
    static_cast<VkStructureType>(vk::PhysicalDevice##Struct::structureType),         \
        sizeof(VkPhysicalDevice##Struct), offsetof(VkPhysicalDevice##Struct, member) \
  }
#define PLACES(Own, Version, member) PLACE(Own, member), PLACE(Version##Features, member)

constexpr bool Features::* for_subgroups = &Features::subgroups;
// VkPhysicalDeviceShaderMixedFloatDotProductFeaturesVALVE's first of four, which few headers have.
constexpr Place mixed_dot{static_cast<VkStructureType>(1000673000),
                          sizeof(VkBaseInStructure) + 4 * sizeof(VkBool32),
                          sizeof(VkBaseInStructure)};
constexpr Switch addresses{nullptr,
                           PLACES(BufferDeviceAddressFeatures, Vulkan12, bufferDeviceAddress)};
constexpr Switch memory_model{for_subgroups,
                              PLACES(VulkanMemoryModelFeatures, Vulkan12, vulkanMemoryModel)};
constexpr Switch device_scope{
    for_subgroups, PLACES(VulkanMemoryModelFeatures, Vulkan12, vulkanMemoryModelDeviceScope)};

constexpr auto switches = std::to_array<Switch>({
    addresses,
    {&Features::int64, PLACE(Features2, features.shaderInt64)},
    {for_subgroups, PLACE(Features2, features.shaderInt16)},
    {for_subgroups, PLACES(16BitStorageFeatures, Vulkan11, storageBuffer16BitAccess)},
    {for_subgroups, PLACES(ShaderFloat16Int8Features, Vulkan12, shaderFloat16)},
    memory_model,
    device_scope,
    {for_subgroups, PLACES(SubgroupSizeControlFeatures, Vulkan13, subgroupSizeControl),
     VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME},
    {for_subgroups, PLACES(SubgroupSizeControlFeatures, Vulkan13, computeFullSubgroups),
     VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME},
    {&Features::dot2, mixed_dot, {}, "VK_VALVE_shader_mixed_float_dot_product"},
    {&Features::matrices,
     PLACE(CooperativeMatrixFeaturesKHR, cooperativeMatrix),
     {},
     VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME},
    {&Features::bf16_matrices,
     PLACE(ShaderBfloat16FeaturesKHR, shaderBFloat16Type),
     {},
     VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME},
    {&Features::bf16_matrices,
     PLACE(ShaderBfloat16FeaturesKHR, shaderBFloat16CooperativeMatrix),
     {},
     VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME},
    {&Features::pipeline_statistics,
     PLACE(PipelineExecutablePropertiesFeaturesKHR, pipelineExecutableInfo),
     {},
     VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME},
    {&Features::pipeline_robustness,
     PLACES(PipelineRobustnessFeatures, Vulkan14, pipelineRobustness),
     VK_EXT_PIPELINE_ROBUSTNESS_EXTENSION_NAME},
});
#undef PLACES
#undef PLACE

// Vulkan 1.0's features may stand outside the chain.
bool is_basic(const Place& place) {
  return place.type == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
}

VkBool32* flag_at(const void* structure, std::size_t offset_bytes) {
  // NOLINTNEXTLINE(*-const-cast): a chain is declared const, and one that is added to is not.
  return reinterpret_cast<VkBool32*>(static_cast<std::byte*>(const_cast<void*>(structure)) +
                                     offset_bytes);
}

// Null if no struct for it is there.
VkBool32* find_flag(const VkDeviceCreateInfo& create, const Switch& feature) {
  if (is_basic(feature.own) && create.pEnabledFeatures != nullptr) {
    return flag_at(create.pEnabledFeatures,
                   feature.own.offset_bytes - offsetof(VkPhysicalDeviceFeatures2, features));
  }
  for (const auto* link = static_cast<const VkBaseInStructure*>(create.pNext); link != nullptr;
       link = link->pNext) {
    for (const Place& place : {feature.own, feature.in_version.value_or(feature.own)}) {
      if (link->sType == place.type) return flag_at(link, place.offset_bytes);
    }
  }
  return nullptr;
}

std::vector<std::uint64_t> empty_struct(const Place& place, const void* next) {
  std::vector<std::uint64_t> memory((place.struct_bytes + 7) / 8);
  new (memory.data()) VkBaseInStructure{place.type, static_cast<const VkBaseInStructure*>(next)};
  return memory;
}

bool is_offered(const vk::raii::PhysicalDevice& device, const Switch& feature) {
  std::vector<std::uint64_t> own = empty_struct(feature.own, nullptr);
  VkPhysicalDeviceFeatures2 head{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                 .pNext = is_basic(feature.own) ? nullptr : own.data()};
  device.getDispatcher()->vkGetPhysicalDeviceFeatures2(*device, &head);
  return *find_flag({.pNext = &head}, feature) == VK_TRUE;
}

bool contains(std::span<const char* const> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool is_enabled(const VkDeviceCreateInfo& created, const Switch& feature) {
  const VkBool32* flag = find_flag(created, feature);
  const bool needs_extension = feature.extension != nullptr && !feature.in_version;
  return flag != nullptr && *flag == VK_TRUE &&
         (!needs_extension ||
          contains({created.ppEnabledExtensionNames, created.enabledExtensionCount},
                   feature.extension));
}

template <class Test>
Features groups_where(Features features, Test holds) {
  for (const Switch& feature : switches) {
    if (feature.group != nullptr && !holds(feature)) features.*feature.group = false;
  }
  features.subgroups = features.subgroups && features.int64;
  features.dot2 = features.dot2 && features.subgroups;
  features.matrices = features.matrices && features.subgroups;
  features.bf16_matrices = features.bf16_matrices && features.matrices;
  return features;
}

}  // namespace

Features supported_features(const vk::raii::PhysicalDevice& device) {
  const Extensions extensions = extensions_of(device);
  return groups_where(
      {true, has_usable_subgroups(device), can_require_subgroup_size(device), true, true, true,
       true, true},
      [&](const Switch& feature) {
        return (feature.extension == nullptr || extensions.contains(feature.extension)) &&
               is_offered(device, feature);
      });
}

Features enabled_features(const VkDeviceCreateInfo& created, Features supported) {
  if (!is_enabled(created, addresses))
    core::fail(FOVEAL_ERROR_UNSUPPORTED, "it was made without bufferDeviceAddress");
  if (is_enabled(created, memory_model) && !is_enabled(created, device_scope)) {
    core::fail(FOVEAL_ERROR_UNSUPPORTED,
               "with vulkanMemoryModel, atomics need vulkanMemoryModelDeviceScope too");
  }
  return groups_where(supported,
                      [&](const Switch& feature) { return is_enabled(created, feature); });
}

// They are left off, so that the validation layer proves that the other kernels do without them.
Features worth_using(Features features, const foveal_device_options& options) {
  if ((options.without & FOVEAL_FEATURE_SUBGROUPS) != 0)
    return {.pipeline_statistics = features.pipeline_statistics};
  if ((options.without & FOVEAL_FEATURE_MATRICES) != 0)
    features.matrices = features.bf16_matrices = false;
  // Matrices are faster, and validation layers from before its extension report it as an error.
  features.dot2 = features.dot2 && !features.matrices && !options.validate;
  return features;
}

FeatureRequest::FeatureRequest(const vk::raii::PhysicalDevice& device, Features features,
                               VkDeviceCreateInfo& create)
    : extensions_(create.ppEnabledExtensionNames,
                  create.ppEnabledExtensionNames + create.enabledExtensionCount) {
  VkDeviceCreateInfo amended = create;
  if (create.pEnabledFeatures != nullptr) {
    basic_ = *create.pEnabledFeatures;
    amended.pEnabledFeatures = &basic_;
  }
  std::vector<VkBool32*> flags;
  const auto add = [&](const Switch& feature) {
    if (find_flag(amended, feature) == nullptr)
      amended.pNext = structs_.emplace_back(empty_struct(feature.own, amended.pNext)).data();
    flags.push_back(find_flag(amended, feature));
    if (feature.extension != nullptr) add_extension(feature.extension);
  };
  for (const Switch& feature : switches) {
    if (feature.group == nullptr || features.*feature.group) add(feature);
  }
  if (is_enabled(create, memory_model) && is_offered(device, device_scope)) add(device_scope);
  // Vulkan demands this one wherever it is offered.
  constexpr const char* portability_subset = "VK_KHR_portability_subset";
  if (extensions_of(device).contains(portability_subset)) add_extension(portability_subset);

  // Nothing fails from here on, so the caller's structs are changed wholly or not at all.
  for (VkBool32* flag : flags) *flag = VK_TRUE;
  amended.enabledExtensionCount = static_cast<std::uint32_t>(extensions_.size());
  amended.ppEnabledExtensionNames = extensions_.data();
  create = amended;
}

void FeatureRequest::add_extension(const char* name) {
  if (!contains(extensions_, name)) extensions_.push_back(name);
}

}  // namespace foveal::vulkan
