// Any validated operation, and the checks that are the same for all of them.
#pragma once

#include <foveal/foveal.h>

#include <variant>
#include <vector>

#include "core/append.hpp"
#include "core/attend.hpp"
#include "core/copy_rows.hpp"
#include "core/find_centers.hpp"
#include "core/merge.hpp"
#include "core/pool.hpp"
#include "core/recount.hpp"
#include "core/select.hpp"

namespace foveal::core {

using Operation = std::variant<Attend, SummarizeMask, Merge, Append, CopyRows, Recount, FindCenters,
                               Pool, Select>;

// For the kinds that kernels run. layers/kinds.hpp takes the others too.
Operation validate(const foveal_operation* given);

// All of them, given or not, in an order that is the same for every call with the same traits.
std::vector<Tensor*> tensors_of(Operation& operation);
std::vector<const Tensor*> tensors_of(const Operation& operation);

// Null for an operation that reads no untrusted numbers.
Tensor* status_of(Operation& operation);

void check_outputs_stand_alone(const std::vector<const Tensor*>& tensors);

// Operations that have the same one are planned alike, and each covers the other.
std::vector<std::int64_t> planning_key(const Operation& operation);

// Of two operations of one kind.
void check_covers(const Operation& signature, const Operation& call);

}  // namespace foveal::core
