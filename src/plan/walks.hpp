// What a key walk asks of a kernel; shaders/parts/walk.glsl has the walks themselves.
#pragma once

#include <cstdint>

#include "plan/pass_builder.hpp"
#include "plan/tuning.hpp"

namespace foveal::plan {

// Of the kernel for index lists, which goes by the heads alone.
Role role_for_lists(const core::Attend& attend);

// See Kernel.
std::int64_t group_heads(Role role, const core::Attend& attend);
std::int64_t group_rows(Role role, const core::Attend& attend, const Constants& constants);

// `unit_rows` is what a team, or a thread row, adds to a tile.
void suit_to_walk(Tunables& tunables, Role role, const core::Attend& attend,
                  std::uint32_t unit_rows);

// For constants that have their tile.
Constants with_walk(Constants constants, Role role, const core::Attend& attend,
                    const Tunables& tunables);

// The most places that a tile of an entry with `tokens` queries can walk over.
std::int64_t most_places(const core::Attend& attend, std::int64_t keys, std::int64_t tokens);

void use_walk(PassBuilder<AttendParameters>& builder, const core::Attend& call,
              const Kernel& kernel);

}  // namespace foveal::plan
