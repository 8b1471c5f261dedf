// A device whose back end runs plans.
#pragma once

#include <utility>
#include <vector>

#include "plan/tuned.hpp"

namespace foveal::plan {

class Prepared : public core::Prepared {
 public:
  explicit Prepared(Choice choice) : choice_(std::move(choice)) {}

  [[nodiscard]] const Choice& choice() const { return choice_; }
  [[nodiscard]] std::uint64_t scratch_bytes() const final { return choice_.scratch_bytes; }

 private:
  Choice choice_;
};

class Device : public core::Device {
 public:
  using core::Device::Device;

  [[nodiscard]] virtual const Capabilities& capabilities() const = 0;
  // Only before the device is handed out, as threads share it after that.
  void use_tuned_rows(std::vector<TunedRow> rows) { tuned_rows_ = std::move(rows); }
  std::unique_ptr<core::Prepared> prepare(const core::Operation& signature,
                                          core::Coverage coverage) final;
  core::Explanation explain(const core::Operation& call, core::Detail detail) override;

 protected:
  virtual std::unique_ptr<core::Prepared> compile(Choice choice, const core::Operation& signature,
                                                  core::Coverage coverage) = 0;
  [[nodiscard]] Choice choose(const core::Operation& signature) const {
    return plan::choose(signature, capabilities(), tuned_rows_);
  }

 private:
  std::vector<TunedRow> tuned_rows_;
};

}  // namespace foveal::plan
