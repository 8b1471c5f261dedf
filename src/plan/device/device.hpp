// A device whose back end runs plans.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "plan/kernels/tuned_rows.hpp"

namespace foveal::plan {

using Figures = std::vector<std::pair<std::string, std::uint64_t>>;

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
  // With what the driver says of the kernels. The choice may be for a profile of this device.
  [[nodiscard]] core::Explanation explain_compiled(const Choice& choice,
                                                   const core::Operation& call) const;
  // Such as registers and spills.
  [[nodiscard]] virtual Figures figures_of(const Pipeline& /*pipeline*/) const { return {}; }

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
