// Every kind of operation that the C ABI takes.
#pragma once

#include <foveal/foveal.h>

#include <memory>

#include "runtime/call.hpp"

namespace foveal::layers {

// What an error about this operation starts with.
const char* name_of(const foveal_operation* given);

std::unique_ptr<runtime::Call> validate(const foveal_operation* given);

}  // namespace foveal::layers
