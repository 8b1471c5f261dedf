// A device whose back end runs plans.
#pragma once

#include <utility>
#include <vector>

#include "plan/tuned.hpp"

namespace foveal::plan {

class Device : public core::Device {
 public:
  [[nodiscard]] virtual const Capabilities& capabilities() const = 0;
  // Only before the device is handed out, as threads share it after that.
  void use_tuned_rows(std::vector<TunedRow> rows) { tuned_rows_ = std::move(rows); }

 protected:
  [[nodiscard]] Choice choose(const core::Operation& signature) const {
    return plan::choose(signature, capabilities(), tuned_rows_);
  }

 private:
  std::vector<TunedRow> tuned_rows_;
};

}  // namespace foveal::plan
