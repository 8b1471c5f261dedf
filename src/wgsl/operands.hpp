// The tensors that each kernel reaches, by the names that its WGSL has for them.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "plan/plan.hpp"

namespace foveal::wgsl {

// The axes of a tensor that a grid shares out evenly, so that a part of the grid needs only a part
// of the tensor. Sequences lie along z.
struct Sharing {
  bool by_sequence = false;
  std::optional<std::size_t> grid_axis_of_heads;
};

struct Operand {
  std::string_view name;                  // Empty if the kernel finds it by its parameters alone.
  core::Tensor tensor;                    // It may be absent.
  std::vector<std::size_t> addresses_at;  // In the parameter block. The scratch has several.
  bool is_vectorized = false;             // The kernel moves it in whole chunks.
  bool has_chunks = false;                // Even if it is not vectorized, one head of it may be.
  bool is_scratch = false;
  Sharing sharing;
};

// Those that are dearest to copy come first.
std::vector<Operand> operands_of(const plan::Choice& choice, const plan::Pipeline& pipeline,
                                 const core::Operation& call, const core::Scratch& scratch);

}  // namespace foveal::wgsl
