#include "vulkan/device.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "vulkan/buffer.hpp"
#include "vulkan/errors.hpp"
#include "vulkan/probe.hpp"
#include "vulkan/recording.hpp"

namespace foveal::vulkan {
namespace {

class Prepared final : public core::Prepared {
 public:
  Prepared(std::shared_ptr<Context> context, plan::Choice choice, PipelinesByRole pipelines)
      : context_(std::move(context)),
        choice_(std::move(choice)),
        pipelines_(std::move(pipelines)) {}

  [[nodiscard]] std::uint64_t scratch_bytes() const override { return choice_.scratch_bytes; }

  [[nodiscard]] std::shared_ptr<const core::Binding> bind(
      const core::Operation& call, const core::Scratch& scratch) const override {
    return translating_errors("bind a call", [&] {
      return std::make_shared<Binding>(context_, pipelines_,
                                       plan::schedule(choice_, call, scratch));
    });
  }

 private:
  std::shared_ptr<Context> context_;
  plan::Choice choice_;
  PipelinesByRole pipelines_;
};

class Device final : public core::Device {
 public:
  Device(std::shared_ptr<Context> context, core::DeviceInfo info,
         const foveal_device_options& options)
      : context_(std::move(context)), info_(std::move(info)) {
    plan::Capabilities capabilities =
        read_capabilities(context_->physical_device, context_->features);
    measure_lanes(context_, capabilities);
    capabilities_ = plan::lowered(capabilities, options);
  }

  [[nodiscard]] const core::DeviceInfo& info() const override { return info_; }

  std::shared_ptr<core::Buffer> create_buffer(std::uint64_t size_bytes) override {
    return std::make_shared<Buffer>(context_, size_bytes);
  }

  std::unique_ptr<core::Recording> create_recording() override {
    return translating_errors("create a recording",
                              [&] { return std::make_unique<Recording>(context_); });
  }

  std::unique_ptr<core::Prepared> prepare(const core::Operation& signature,
                                          core::Coverage coverage) override {
    plan::Choice choice = plan::choose(signature, capabilities_);
    const std::vector<plan::Pass> passes = coverage == core::Coverage::this_shape
                                               ? plan::schedule(choice, signature, {})
                                               : std::vector<plan::Pass>{};
    PipelinesByRole pipelines;
    for (const plan::Kernel& kernel : choice.kernels) {
      const bool is_used =
          std::ranges::find(passes, kernel.role, &plan::Pass::role) != passes.end();
      if (coverage == core::Coverage::this_shape && !is_used) continue;
      pipelines[kernel.role] = translating_errors(
          "compile a kernel", [&] { return context_->pipelines.get(kernel.pipeline); });
    }
    context_->instance->check_validation();
    return std::make_unique<Prepared>(context_, std::move(choice), std::move(pipelines));
  }

  core::Explanation explain(const core::Operation& call, core::Detail detail) override {
    const plan::Choice choice = plan::choose(call, capabilities_);
    core::Explanation explanation = plan::explain(choice, plan::schedule(choice, call, {}));
    if (detail == core::Detail::plan || !context_->features.pipeline_statistics) return explanation;
    for (core::Explanation::Step& step : explanation.steps) {
      const plan::Pipeline& pipeline =
          std::ranges::find(choice.kernels, step.kernel, &plan::Kernel::name)->pipeline;
      const auto figures = translating_errors(
          "compile a kernel", [&] { return context_->pipelines.statistics(pipeline); });
      step.figures.insert(step.figures.end(), figures.begin(), figures.end());
    }
    return explanation;
  }

 private:
  std::shared_ptr<Context> context_;
  core::DeviceInfo info_;
  plan::Capabilities capabilities_;
};

std::string name_at(std::size_t index) { return core::format("vulkan:{}", index); }

}  // namespace

std::vector<core::DeviceInfo> list_devices() {
  std::vector<core::DeviceInfo> infos;
  try {
    translating_errors("list its devices", [&] {
      const Instance instance(false);
      for (const auto& device : instance.usable_devices())
        infos.push_back(describe(device, name_at(infos.size())));
    });
  } catch (const core::Error& error) {
    if (error.status() != FOVEAL_ERROR_NO_DEVICE) throw;
  }
  return infos;
}

std::shared_ptr<core::Device> open_device(std::size_t index, const foveal_device_options& options) {
  return translating_errors("find a driver and open a device", [&] {
    auto instance = std::make_unique<Instance>(options.validate);
    std::vector<vk::raii::PhysicalDevice> devices = instance->usable_devices();
    if (index >= devices.size()) {
      core::fail(FOVEAL_ERROR_NO_DEVICE,
                 "there is no {}: the number of devices with Vulkan 1.2 and buffer addresses is {}",
                 name_at(index), devices.size());
    }
    Features features = supported_features(devices[index]);
    // Left off, so that the validation layer proves that the other kernels do without them.
    if ((options.disabled_features & FOVEAL_FEATURE_MATRICES) != 0)
      features = {.pipeline_statistics = features.pipeline_statistics};
    core::DeviceInfo info = describe(devices[index], name_at(index));
    auto context =
        std::make_shared<Context>(std::move(instance), std::move(devices[index]), features);
    return std::make_shared<Device>(std::move(context), std::move(info), options);
  });
}

}  // namespace foveal::vulkan
