// What only the operating system can tell or do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace foveal::cpu {

// Those that this process may use, within its cgroups' quotas.
std::size_t usable_processors();

// The machine's, or the limit of the process's cgroups.
std::uint64_t memory_bytes();

// For memory that is streamed through, where small pages would each cost a translation.
void advise_large_pages(std::span<std::byte> memory);

}  // namespace foveal::cpu
