// A call as plain data for WebGPU. The native back end and the JavaScript package both run it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "plan/plan.hpp"

namespace foveal::wgsl {

// A whole shader, whose entry point is `main`. In its group 0, binding 0 is a uniform block, and
// storage buffers follow.
struct Program {
  std::uint32_t id = 0;  // Counts the programs of one Planner.
  std::string label;
  std::string source;
  std::vector<bool> is_read_only;  // For each storage buffer.
};

// Of offsets into the two buffers that the executor makes. No device asks for more.
inline constexpr std::uint64_t own_alignment_bytes = 256;

// What is bound to one binding. It is whole words, so a given buffer's size has to be too.
struct BufferRange {
  enum Place : std::uint8_t { in_given_buffer, in_parameters, in_spare };
  Place place = in_given_buffer;
  std::shared_ptr<core::Buffer> buffer;  // The given one.
  std::uint64_t offset_bytes = 0;
  std::uint64_t size_bytes = 0;
  core::TensorName name;  // Of a tensor in it, for errors.
};

struct Dispatch {
  const Program* program = nullptr;  // Lasts as long as its Planner.
  plan::Grid grid{};
  std::vector<BufferRange> ranges;  // From binding 0 on.
  double seconds = 0;               // A rough estimate; see plan/slices.hpp.
};

// The executor makes up to two buffers for these alone.
struct Commands {
  std::vector<Dispatch> dispatches;
  std::vector<std::byte> parameters;  // For one with uniform and storage usage.
  std::uint64_t spare_bytes = 0;      // For one with storage usage and any contents.
};

}  // namespace foveal::wgsl
