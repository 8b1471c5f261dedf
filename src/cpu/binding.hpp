// Bound calls, and lists of them to run.
#pragma once

#include <memory>
#include <vector>

#include "core/backend.hpp"
#include "cpu/executor.hpp"

namespace foveal::cpu {

class Binding final : public core::Binding {
 public:
  Binding(std::shared_ptr<Executor> executor, const core::Operation& call,
          const core::Scratch& scratch, std::uint64_t scratch_bytes);

  // No watchdog looks at the CPU.
  [[nodiscard]] std::uint32_t slice_count() const override { return 1; }
  [[nodiscard]] std::shared_ptr<const core::Binding> followed_by(
      const core::Binding& next) const override;

  [[nodiscard]] const Executor& executor() const { return *executor_; }
  // The caller has reserved the executor.
  void run(Executor& executor) const;

 private:
  struct Bound {
    core::Operation call;
    std::shared_ptr<core::Buffer> scratch;
    std::unique_ptr<Step> step;
  };

  std::shared_ptr<Executor> executor_;
  std::vector<std::shared_ptr<Bound>> calls_;
};

class Recording final : public core::Recording {
 public:
  explicit Recording(std::shared_ptr<Executor> executor) : executor_(std::move(executor)) {}

  void record(std::shared_ptr<const core::Binding> binding) override;
  void reset() override { bindings_.clear(); }
  double run() override;

 private:
  std::shared_ptr<Executor> executor_;
  std::vector<std::shared_ptr<const Binding>> bindings_;
};

}  // namespace foveal::cpu
