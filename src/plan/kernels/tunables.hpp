// The numbers that make a kernel fast, as opposed to right.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "plan/plan.hpp"

namespace foveal::plan {

// A kernel ignores those that it has no use for, and shrinks the others until it fits the device.
struct Tunables {
  std::uint32_t teams = 0;           // Matrix kernels: teams of subgroups in a workgroup.
  std::uint32_t channel_slices = 0;  // Matrix kernels: subgroups in a team.
  std::uint32_t key_blocks = 0;      // Matrices of scores, or quads of them, held at once.
  std::uint32_t thread_rows = 0;     // Tiled kernels: rows that a thread works on.
  std::uint32_t workgroups_per_core = 0;
  std::uint32_t min_split_keys = 0;
  std::uint32_t stretch_length = 0;  // Sparse patterns: what shared memory lists at a time.
  // For the kernels without matrices, except Vulkan's decode_tiled.
  std::uint32_t workgroup_threads = 0;
  std::uint32_t staged_steps = 0;  // Chunks of q and K, or rows of results, staged at a time.
  std::uint32_t unrolled_vectors = 0;
};

struct Knob {
  const char* name;
  std::uint32_t Tunables::* member;
  std::uint32_t most;
};

std::span<const Knob> all_knobs();

// `overrides` is "name=value,...". Throws for an unknown name, or a value out of bounds.
Tunables overridden(Tunables tunables, std::string_view overrides);
// In that form, without those that are zero.
std::string to_text(const Tunables& tunables);

// The table's row for this case, changed by the call's own tunables.
Tunables tunables_for(Shader shader, Role role, const Capabilities& capabilities,
                      const MatrixUnit& unit, const core::Attend& attend);

}  // namespace foveal::plan
