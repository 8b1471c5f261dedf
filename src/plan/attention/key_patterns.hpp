// What a key pattern asks of a kernel; see shaders/parts/key_iterator.glsl.
#pragma once

#include <cstdint>

#include "plan/kernels/tunables.hpp"
#include "plan/pass_builder.hpp"

namespace foveal::plan {

// Of the kernel for index lists, which goes by the heads alone.
Role role_for_lists(const core::Attend& attend);

// See Kernel.
std::int64_t group_heads(Role role, const core::Attend& attend);
std::int64_t group_rows(Role role, const core::Attend& attend, const Constants& constants);

// `unit_rows` is what a team, or a thread row, adds to a tile.
void suit_to_key_pattern(Tunables& tunables, Role role, const core::Attend& attend,
                         std::uint32_t unit_rows);

// For constants that have their tile.
Constants with_key_pattern(Constants constants, Role role, const core::Attend& attend,
                           const Tunables& tunables);

// The most places that a tile of a sequence with `tokens` queries can visit.
std::int64_t most_places(const core::Attend& attend, std::int64_t keys, std::int64_t tokens);

void use_key_pattern(PassBuilder<AttendParameters>& builder, const core::Attend& call,
                     const Kernel& kernel);

}  // namespace foveal::plan
