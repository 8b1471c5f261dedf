#pragma once

namespace foveal::vulkan {

// Keeps Vulkan-Hpp's wrapper from destroying a host's handle. Declare it right after the wrapper.
template <class Wrapper>
class Loan {
 public:
  Loan() = default;
  explicit Loan(Wrapper* borrowed) : borrowed_(borrowed) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    if (borrowed_ != nullptr) static_cast<void>(borrowed_->release());
  }

 private:
  Wrapper* borrowed_ = nullptr;
};

}  // namespace foveal::vulkan
