#include "webgpu/probe.hpp"

#include <algorithm>
#include <chrono>

#include "webgpu/binding.hpp"
#include "wgsl/source.hpp"

namespace foveal::webgpu {

double probe_workgroups_per_second(const std::shared_ptr<Context>& context) {
  constexpr std::uint64_t vector_bytes = 16;
  const wgsl::Program program{
      .label = "probe_rate", .source = wgsl::rate_probe_source(), .is_read_only = {false}};
  const auto pipelines = std::make_shared<Pipelines>(context, plan::Capabilities{});
  const auto seconds_of = [&](std::uint32_t workgroups) {
    const wgsl::Dispatch dispatch{
        .program = &program,
        .grid = {workgroups, 1, 1},
        .ranges = {{.place = wgsl::BufferRange::in_parameters, .size_bytes = vector_bytes},
                   {.place = wgsl::BufferRange::in_spare, .size_bytes = vector_bytes}}};
    const Binding binding(pipelines, {.dispatches = {dispatch},
                                      .parameters = std::vector<std::byte>(vector_bytes),
                                      .spare_bytes = vector_bytes});
    const plan::SliceOf<Binding> whole{&binding, 0};
    const auto start = std::chrono::steady_clock::now();
    context->run("time the device", [&](WGPUCommandEncoder encoder) {
      record_pass(*context, encoder, {&whole, 1}, nullptr);
    });
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  // The quicker of two, as a pause of the host would pass for a slow device.
  const auto best_of = [&](std::uint32_t size) {
    return std::min(seconds_of(size), seconds_of(size));
  };
  const double latency = best_of(1);
  const double enough_seconds = std::max(latency, 0.002);
  constexpr std::uint32_t most_workgroups = 16384;
  for (std::uint32_t workgroups = 4;; workgroups *= 4) {
    const double seconds = best_of(workgroups) - latency;
    if (seconds >= enough_seconds || workgroups == most_workgroups)
      return workgroups / std::max(seconds, enough_seconds);
  }
}

}  // namespace foveal::webgpu
