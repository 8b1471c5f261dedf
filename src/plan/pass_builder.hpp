#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "plan/plan.hpp"

namespace foveal::plan {

Divisor divisor_of(std::uint32_t value);
TensorView view_of(const core::Tensor& tensor);

// Adds copies of `whole` that cover its grid with dispatches of at most `most` workgroups an axis.
// Its parameters start with the GridOrigin of that grid.
void add_dispatches(Pass whole, const Grid& most, std::vector<Pass>& passes);

// Takes a dense tensor of rows from the front of `scratch`. An element is `row_words` words long.
core::Tensor take_from_scratch(core::Scratch& scratch, const char* name, foveal_dtype dtype,
                               const core::Axes& shape, std::int64_t row_words = 1);

// For an operation whose one kernel has no variants.
Choice sole_kernel(const char* name, const Pipeline& pipeline, const Capabilities& capabilities);

// Within the device's limit on a grid.
std::vector<Pass> dispatches_of(const Pass& whole, const Capabilities& capabilities);

// Fills a kernel's parameter block, and notes where its tensors are.
template <class Parameters>
class PassBuilder {
 public:
  PassBuilder() { tensors_.reserve(usual_tensors); }

  Parameters* operator->() { return &parameters_; }

  void use(TensorView& member, const core::Tensor& tensor) {
    member = view_of(tensor);
    note(member.address, tensor);
  }

  void use(NumbersView& member, const core::Tensor& tensor) {
    const TensorView view = view_of(tensor);
    member = {view.address, view.sequence_stride};
    note(member.address, tensor);
  }

  // The block is cut off at `end`, if what follows is not used.
  [[nodiscard]] Pass pass(Role role, const Grid& grid, const void* end = nullptr) const {
    const auto bytes = std::as_bytes(std::span(&parameters_, 1))
                           .first(end != nullptr ? offset_of(end) : sizeof parameters_);
    return {.role = role,
            .grid = grid,
            .whole_grid = grid,
            .parameters = {bytes.begin(), bytes.end()},
            .tensors = tensors_};
  }

 private:
  static constexpr std::size_t usual_tensors = 8;

  void note(const uvec2& address, const core::Tensor& tensor) {
    if (tensor && !tensor.is_empty()) tensors_.push_back({offset_of(&address), tensor});
  }

  [[nodiscard]] std::size_t offset_of(const void* member) const {
    const void* start = &parameters_;
    return static_cast<std::size_t>(static_cast<const std::byte*>(member) -
                                    static_cast<const std::byte*>(start));
  }

  Parameters parameters_{};
  std::vector<TensorUse> tensors_;
};

// For sizes that validation has bounded.
constexpr std::uint32_t to_u32(std::int64_t count) { return static_cast<std::uint32_t>(count); }

constexpr std::uint32_t to_flag(bool holds) { return holds ? 1 : 0; }

constexpr std::uint32_t flag_if(const auto& option, std::uint32_t bit) { return option ? bit : 0; }

}  // namespace foveal::plan
