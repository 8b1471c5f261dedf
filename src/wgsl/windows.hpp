// Finds the part of its buffer that each slot is bound to, and cuts a pass until those parts fit.
#pragma once

#include <vector>

#include "wgsl/commands.hpp"
#include "wgsl/slots.hpp"

namespace foveal::wgsl {

struct CopiedInput {
  Window source;
  std::uint64_t offset_bytes = 0;  // In the slot of copies.
};

// A pass whose parameters have their addresses.
struct SeatedPass {
  plan::Pass pass;
  std::vector<Window>
      windows;  // For each slot. One without a buffer is unused, or holds the copies.
  std::vector<CopiedInput> copies;
};

// The pass itself, or pieces of it with some of the entries and heads each.
std::vector<SeatedPass> seat_pass(const plan::Pass& pass, const std::vector<Operand>& operands,
                                  const Slots& slots, const plan::BindingLimits& limits);

// The grid of `append` does not run over the heads, so one with too large a tensor becomes a call
// for each head. Any other call stays whole.
std::vector<core::Operation> bindable_calls(const core::Operation& call,
                                            const plan::BindingLimits& limits);

}  // namespace foveal::wgsl
