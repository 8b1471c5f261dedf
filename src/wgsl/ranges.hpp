// Finds the part of its buffer that each binding is bound to, and cuts a pass until those parts
// fit.
#pragma once

#include <vector>

#include "wgsl/bindings.hpp"
#include "wgsl/commands.hpp"

namespace foveal::wgsl {

struct CopiedInput {
  BufferRange source;
  std::uint64_t offset_bytes = 0;  // In the binding of copies.
};

// A pass whose parameters have their addresses.
struct BoundPass {
  plan::Pass pass;
  // For each binding. One without a buffer is unused, or holds the copies.
  std::vector<BufferRange> ranges;
  std::vector<CopiedInput> copies;
};

// The pass itself, or pieces of it with some of the sequences and heads each.
std::vector<BoundPass> bind_pass(const plan::Pass& pass, const std::vector<Operand>& operands,
                                 const BindingLayout& layout, const plan::BindingLimits& limits);

// The grid of `append` does not run over the heads, so one with too large a tensor becomes a call
// for each head. Any other call stays whole.
std::vector<core::Operation> bindable_calls(const core::Operation& call,
                                            const plan::BindingLimits& limits);

}  // namespace foveal::wgsl
