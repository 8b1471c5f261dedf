#include "cpu/machine.hpp"

#ifdef _WIN32
#include <windows.h>
#else
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <memory>
#include <thread>

#include "cpu/cgroup.hpp"

namespace foveal::cpu {

std::size_t usable_processors() {
  std::size_t count = std::thread::hardware_concurrency();
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    count = static_cast<std::size_t>(CPU_COUNT(&allowed));
  count = std::min<std::uint64_t>(count, cgroup_processors());
#endif
  return std::max<std::size_t>(count, 1);
}

std::uint64_t memory_bytes() {
#ifdef _WIN32
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return status.ullTotalPhys;
#else
  static const auto bytes = std::min(static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) *
                                         static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)),
                                     cgroup_memory_bytes());
  return bytes;
#endif
}

void advise_large_pages([[maybe_unused]] std::span<std::byte> memory) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t page_bytes = std::size_t{2} << 20U;
  void* start = memory.data();
  std::size_t size_bytes = memory.size();
  if (std::align(page_bytes, page_bytes, start, size_bytes) != nullptr)
    madvise(start, size_bytes / page_bytes * page_bytes, MADV_HUGEPAGE);
#endif
}

}  // namespace foveal::cpu
