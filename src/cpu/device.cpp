#include "cpu/device.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "core/error.hpp"
#include "cpu/binding.hpp"
#include "cpu/buffer.hpp"
#include "cpu/machine.hpp"
#include "cpu/processor.hpp"
#include "cpu/steps.hpp"

namespace foveal::cpu {
namespace {

core::Explanation explain_any(const core::Operation& call) {
  return std::visit([](const auto& typed) { return explain(typed); }, call);
}

class Prepared final : public core::Prepared {
 public:
  Prepared(std::shared_ptr<Executor> executor, std::uint64_t scratch_bytes)
      : executor_(std::move(executor)), scratch_bytes_(scratch_bytes) {}

  [[nodiscard]] std::uint64_t scratch_bytes() const override { return scratch_bytes_; }
  [[nodiscard]] std::shared_ptr<const core::Binding> bind(
      const core::Operation& call, const core::Scratch& scratch) const override {
    return std::make_shared<Binding>(executor_, call, scratch, scratch_bytes_);
  }

 private:
  std::shared_ptr<Executor> executor_;
  std::uint64_t scratch_bytes_;
};

class Device final : public core::Device {
 public:
  Device(std::shared_ptr<Executor> executor, core::DeviceInfo info,
         const foveal_device_options& options)
      : core::Device(options), executor_(std::move(executor)), info_(std::move(info)) {}

  [[nodiscard]] const core::DeviceInfo& info() const override { return info_; }

  [[nodiscard]] std::shared_ptr<core::Buffer> create_buffer(std::uint64_t size_bytes) override {
    return std::make_shared<Buffer>(executor_, size_bytes);
  }
  [[nodiscard]] std::shared_ptr<core::Buffer> borrow(std::span<std::byte> memory) override {
    return std::make_shared<Buffer>(executor_, memory);
  }

  void copy(std::span<const core::Copy> copies) override {
    for (const core::Copy& next : copies) {
      for (const auto& [source_offset, destination_offset, size] : next.regions) {
        if (size == 0) continue;
        next.destination->write(
            destination_offset,
            dynamic_cast<const Buffer&>(*next.source).bytes().subspan(source_offset, size));
      }
    }
  }

  [[nodiscard]] std::unique_ptr<core::Recording> create_recording() override {
    return std::make_unique<Recording>(executor_);
  }
  [[nodiscard]] std::unique_ptr<core::Prepared> prepare(const core::Operation& signature,
                                                        core::Coverage /*coverage*/) override {
    return std::make_unique<Prepared>(executor_, explain_any(signature).scratch_bytes);
  }
  [[nodiscard]] core::Explanation explain(const core::Operation& call,
                                          core::Detail /*detail*/) override {
    return explain_any(call);
  }

 private:
  std::shared_ptr<Executor> executor_;
  core::DeviceInfo info_;
};

std::string name_of(const Simd& simd) {
  std::string name = core::format("cpu:{}", simd.name);
  std::ranges::transform(name, name.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return name;
}

core::DeviceInfo describe(std::string name, const Simd& simd, std::size_t threads) {
  return {.name = std::move(name),
          .description = processor_name(),
          .driver = core::format("Foveal's CPU back end, with {} on {} thread{}", simd.name,
                                 threads, threads == 1 ? "" : "s"),
          .memory_bytes = memory_bytes()};
}

std::size_t default_threads() {
  return std::min<std::size_t>(usable_processors(), core::max_cpu_threads);
}

}  // namespace

std::vector<std::string> device_names() {
  std::vector<std::string> names;
  for (const Simd& simd : instruction_sets())
    names.push_back(names.empty() ? "cpu" : name_of(simd));
  return names;
}

core::DeviceInfo describe_best() {
  return describe("cpu", instruction_sets().front(), default_threads());
}

std::shared_ptr<core::Device> open_device(const std::string& name,
                                          const foveal_device_options& options) {
  const std::vector<Simd> sets = instruction_sets();
  const auto simd = name == "cpu" ? sets.begin() : std::ranges::find(sets, name, name_of);
  if (simd == sets.end()) {
    core::fail(FOVEAL_ERROR_NO_DEVICE, "there is no {}: this processor runs {}", name,
               core::join(device_names(), ", "));
  }
  const std::size_t threads = options.cpu_threads != 0 ? options.cpu_threads : default_threads();
  return std::make_shared<Device>(std::make_shared<Executor>(*simd, threads, options),
                                  describe(simd == sets.begin() ? "cpu" : name, *simd, threads),
                                  options);
}

}  // namespace foveal::cpu
