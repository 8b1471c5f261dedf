#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "plan/slices.hpp"
#include "vulkan/binding.hpp"

namespace foveal::vulkan {

class Recording final : public core::Recording {
 public:
  Recording(std::shared_ptr<Context> context, double slice_seconds, core::Interrupt interrupt);

  void record(std::shared_ptr<const core::Binding> binding) override;
  void reset() override;
  double run() override;

 private:
  using Slice = plan::SliceOf<Binding>;

  // A submission that times itself.
  struct Part {
    explicit Part(Context& context);

    vk::raii::QueryPool timestamps;
    Submission submission;
  };

  void write_parts();
  void write_part(Part& part, std::span<const Slice> slices) const;
  double run_part(Part& part) const;

  std::shared_ptr<Context> context_;
  double slice_seconds_;
  core::Interrupt interrupt_;
  std::vector<std::shared_ptr<const core::Binding>> bindings_;
  std::deque<Part> parts_;
  bool is_written_ = false;
};

}  // namespace foveal::vulkan
