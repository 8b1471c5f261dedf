// What Linux's control groups, v1 or v2, allow this process. A group is bound by all its parents.
// `root` is where /proc and /sys are found.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>

namespace foveal::cpu {

inline constexpr std::uint64_t unlimited = std::numeric_limits<std::uint64_t>::max();

// The CPU quota, rounded up to whole processors.
std::uint64_t cgroup_processors(const std::filesystem::path& root = "/");

std::uint64_t cgroup_memory_bytes(const std::filesystem::path& root = "/");

}  // namespace foveal::cpu
