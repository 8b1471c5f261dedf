#pragma once

#include <memory>
#include <vector>

#include "vulkan/binding.hpp"

namespace foveal::vulkan {

class Recording final : public core::Recording {
 public:
  explicit Recording(std::shared_ptr<Context> context);

  void record(std::shared_ptr<const core::Binding> binding) override;
  void reset() override;
  double run() override;

 private:
  void write_commands();
  [[nodiscard]] double read_timestamps() const;

  std::shared_ptr<Context> context_;
  std::vector<std::shared_ptr<const Binding>> bindings_;
  vk::raii::QueryPool timestamps_;
  Submission submission_;
  bool is_written_ = false;
};

}  // namespace foveal::vulkan
