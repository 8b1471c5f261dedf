// Any validated operation, and the checks that are the same for all of them.
#pragma once

#include <foveal/foveal.h>

#include <variant>
#include <vector>

#include "core/append.hpp"
#include "core/attend.hpp"
#include "core/merge.hpp"

namespace foveal::core {

using Operation = std::variant<Attend, Merge, Append>;

// What an error about this operation starts with.
const char* name_of(const foveal_operation* given);

Operation validate(const foveal_operation* given);

// All of them, given or not, in an order that is the same for every call with the same traits.
std::vector<Tensor*> tensors_of(Operation& operation);
std::vector<const Tensor*> tensors_of(const Operation& operation);

// Null for an operation that reads no untrusted numbers.
Tensor* status_of(Operation& operation);

void check_covers(const Operation& signature, const Operation& call);

}  // namespace foveal::core
