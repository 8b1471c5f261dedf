// A back end that only plans: it says what to compile and to dispatch, and JavaScript does it.
#pragma once

#include <utility>
#include <vector>

#include "plan/device/device.hpp"
#include "wgsl/planner.hpp"

namespace foveal::web {

class Binding final : public core::Binding {
 public:
  Binding(wgsl::Commands commands, double slice_seconds);

  [[nodiscard]] const wgsl::Commands& commands() const { return commands_; }
  // The first dispatch of each slice.
  [[nodiscard]] const std::vector<std::uint32_t>& slice_starts() const { return slice_starts_; }
  [[nodiscard]] std::uint32_t slice_count() const override;
  [[nodiscard]] std::shared_ptr<const core::Binding> followed_by(
      const core::Binding& next) const override;

 private:
  wgsl::Commands commands_;
  double slice_seconds_;
  std::vector<std::uint32_t> slice_starts_;
};

class Device final : public plan::Device {
 public:
  explicit Device(const plan::Capabilities& capabilities) : planner_(capabilities) {}

  // What `prepare` has asked for since the last time.
  std::vector<const wgsl::Program*> take_programs() { return std::exchange(programs_, {}); }

  [[nodiscard]] const core::DeviceInfo& info() const override { return info_; }
  [[nodiscard]] const plan::Capabilities& capabilities() const override {
    return planner_.capabilities();
  }
  [[nodiscard]] std::shared_ptr<core::Buffer> create_buffer(std::uint64_t size_bytes) override;
  [[nodiscard]] std::unique_ptr<core::Recording> create_recording() override;
  void copy(std::span<const core::Copy> copies) override;

 protected:
  std::unique_ptr<core::Prepared> compile(plan::Choice choice, const core::Operation& signature,
                                          core::Coverage coverage) override;

 private:
  core::DeviceInfo info_{.name = "webgpu"};
  wgsl::Planner planner_;
  std::vector<const wgsl::Program*> programs_;
};

}  // namespace foveal::web
