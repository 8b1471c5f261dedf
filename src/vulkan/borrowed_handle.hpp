#pragma once

namespace foveal::vulkan {

// Keeps Vulkan-Hpp's wrapper from destroying a host's handle. Declare it right after the wrapper.
template <class Wrapper>
class BorrowedHandle {
 public:
  BorrowedHandle() = default;
  explicit BorrowedHandle(Wrapper* borrowed) : wrapper_(borrowed) {}
  BorrowedHandle(const BorrowedHandle&) = delete;
  BorrowedHandle& operator=(const BorrowedHandle&) = delete;
  ~BorrowedHandle() {
    if (wrapper_ != nullptr) static_cast<void>(wrapper_->release());
  }

 private:
  Wrapper* wrapper_ = nullptr;
};

}  // namespace foveal::vulkan
