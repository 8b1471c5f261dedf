#include "core/error.hpp"
#include "layers/kinds.hpp"
#include "operations.hpp"
#include "plan/plan.hpp"
#include "wgsl/planner.hpp"

namespace foveal::fuzz {
namespace {

// WebGPU's planner tells buffers apart, and looks at their sizes, but never at their contents.
class UnbackedBuffer final : public core::Buffer {
 public:
  explicit UnbackedBuffer(std::uint64_t size_bytes) : size_bytes_(size_bytes) {}

  [[nodiscard]] std::uint64_t size_bytes() const override { return size_bytes_; }
  void write(std::uint64_t /*offset_bytes*/, std::span<const std::byte> /*source*/) override {
    expect(false, "planning writes to no buffer");
  }
  void read(std::uint64_t /*offset_bytes*/, std::span<std::byte> /*destination*/) const override {
    expect(false, "planning reads no buffer");
  }

 private:
  std::uint64_t size_bytes_;
};

void plan_bindings(const plan::Choice& choice, core::Operation call) {
  for (core::Tensor* tensor : core::tensors_of(call)) {
    if (!*tensor || tensor->buffer) continue;
    const auto [begin, end] = tensor->span();
    // Such a tensor takes thousands of bindings, and the input far too long.
    if (end - begin > std::int64_t{1} << 33U) return;
    tensor->offset_bytes -= std::min<std::int64_t>(begin, 0);
    tensor->buffer = std::make_shared<UnbackedBuffer>(tensor->span().end);
  }
  wgsl::Planner(choice.capabilities)
      .commands(choice, call, {std::make_shared<UnbackedBuffer>(choice.scratch_bytes)});
}

void plan_step(const core::Operation& step, const plan::Capabilities& device, bool binds) {
  const plan::Choice choice = plan::choose(step, device);
  for (const plan::Kernel& kernel : choice.kernels) {
    expect(kernel.pipeline.constants.workgroup_threads <= device.max_workgroup_threads,
           "a workgroup fits the device");
  }
  const std::vector<plan::Pass> passes = plan::schedule(choice, step, {});
  for (const plan::Pass& pass : passes)
    expect(std::ranges::max(pass.grid) <= device.max_grid_size, "a grid fits the device");
  static_cast<void>(plan::explain(choice, passes));
  if (binds && device.bindings) plan_bindings(choice, step);
}

}  // namespace

bool fuzz_plan(Input input) {
  static const std::vector<std::string> profiles = plan::profile_names();
  Choices choices(input);
  const plan::Capabilities device = plan::profile_named(profiles[choices.byte() % profiles.size()]);
  const bool binds = choices.one_in(8);
  const AnyOperation operation(choices, Memory::none);
  const char* text = nullptr;
  const bool is_explained = accepted(foveal_explain(cpu().handle(), operation.header(), &text));
  try {
    for (const core::Operation& step : layers::validate(operation.header())->steps().operations)
      plan_step(step, device, binds);
  } catch (const core::Error& error) {
    expect(error.status() != FOVEAL_ERROR_INTERNAL, error.what());
  }
  return is_explained;
}

bool fuzz_run(Input input) {
  Choices choices(input);
  const AnyOperation operation(choices, Memory::real);
  const auto before = operation.tensors().host_memory();
  if (accepted(foveal_run(cpu().handle(), operation.header()))) return true;
  const std::string error = foveal_last_error();
  // These show only once the new rows are in their caches.
  const bool spares_caches = error.find("a score is not finite") == std::string::npos &&
                             error.find("a new key or value is NaN") == std::string::npos;
  const auto is_cache = [&](const std::vector<std::byte>& block) {
    const auto call = layers::validate(operation.header());
    return std::ranges::any_of(call->tensors(), [&](const core::Tensor* tensor) {
      return tensor->access == core::Access::update && !std::less<>()(tensor->host, block.data()) &&
             std::less<>()(tensor->host, block.data() + block.size());
    });
  };
  for (std::size_t index = 0; index < before.size(); ++index) {
    const std::vector<std::byte>& block = operation.tensors().host_memory()[index];
    expect(block == before[index] || (!spares_caches && is_cache(block)),
           "host memory is left alone after: " + error);
  }
  return false;
}

}  // namespace foveal::fuzz
