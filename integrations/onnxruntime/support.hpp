// Which nodes Foveal takes. Each check throws an Error that says why not.
#pragma once

#include "operator.hpp"

namespace foveal::ort {

void check_support(const Operator& op, const Node& node, const Device& device);

[[noreturn]] void decline(const std::string& what);

// The head size of [B, heads, S, D] or [B, S, heads * D]. One that is not known yet passes.
void check_head_size(const Shape& shape, std::int64_t heads, const Device& device);

}  // namespace foveal::ort
