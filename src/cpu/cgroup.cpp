#include "cpu/cgroup.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "core/arithmetic.hpp"

namespace foveal::cpu {
namespace {

namespace fs = std::filesystem;

// A hierarchy is known by a controller that it has. That of v2 has this one.
constexpr std::string_view unified;

bool has_controller(const std::string& commas, std::string_view controller) {
  return ("," + commas + ",").find("," + std::string(controller) + ",") != std::string::npos;
}

// mountinfo writes a space in a path as \040.
std::string unescaped(std::string path) {
  for (std::size_t at = path.find('\\'); at != std::string::npos && at + 4 <= path.size();
       at = path.find('\\', at + 1)) {
    unsigned char letter = 0;
    std::from_chars(&path[at + 1], &path[at + 4], letter, 8);
    path.replace(at, 4, 1, static_cast<char>(letter));
  }
  return path;
}

fs::path own_group(const fs::path& root, std::string_view controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(file, id, ':') &&
                                           std::getline(file, controllers, ':') &&
                                           std::getline(file, group);) {
    if (has_controller(controllers, controller)) return group;
  }
  return "/";
}

// Each mount point of a hierarchy, and the group that it shows: in a container, often its own.
std::map<fs::path, fs::path> mounts_of(const fs::path& root, std::string_view controller) {
  // The usual place, as a sandbox may have no /proc.
  std::map<fs::path, fs::path> mounts{
      {controller == unified ? "/sys/fs/cgroup" : fs::path("/sys/fs/cgroup") / controller, "/"}};
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::string skipped;
    std::string group;
    std::string point;
    std::string type;
    std::string options;
    std::istringstream fields(line);
    fields >> skipped >> skipped >> skipped >> group >> point;
    while (skipped != "-" && fields) fields >> skipped;
    fields >> type >> skipped >> options;
    if (controller == unified ? type == "cgroup2"
                              : type == "cgroup" && has_controller(options, controller))
      mounts[unescaped(point)] = unescaped(group);
  }
  return mounts;
}

// Those of the process's group, and of all its parents that can be seen.
std::vector<fs::path> group_folders(const fs::path& root, std::string_view controller) {
  const fs::path own = own_group(root, controller);
  std::vector<fs::path> folders;
  for (const auto& [point, top] : mounts_of(root, controller)) {
    const fs::path below = own.lexically_relative(top);
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / point.relative_path());
    for (const fs::path& part : below) folders.push_back(folders.back() / part);
  }
  return folders;
}

// 0 for no limit, which is "max" in v2 and -1 in v1.
std::uint64_t read_limit(std::istream& file) {
  std::int64_t limit = 0;
  file >> limit;
  return static_cast<std::uint64_t>(std::max<std::int64_t>(limit, 0));
}

}  // namespace

std::uint64_t cgroup_processors(const fs::path& root) {
  std::uint64_t least = unlimited;
  const auto lower = [&](std::istream& quota_file, std::istream& period_file) {
    const std::uint64_t quota = read_limit(quota_file);
    const std::uint64_t period = read_limit(period_file);
    if (quota != 0 && period != 0) least = std::min(least, core::divide_up(quota, period));
  };
  for (const fs::path& folder : group_folders(root, unified)) {
    std::ifstream both(folder / "cpu.max");
    lower(both, both);
  }
  for (const fs::path& folder : group_folders(root, "cpu")) {
    std::ifstream quota(folder / "cpu.cfs_quota_us");
    std::ifstream period(folder / "cpu.cfs_period_us");
    lower(quota, period);
  }
  return least;
}

std::uint64_t cgroup_memory_bytes(const fs::path& root) {
  std::uint64_t least = unlimited;
  const auto lower = [&](std::string_view controller, const char* name) {
    for (const fs::path& folder : group_folders(root, controller)) {
      std::ifstream file(folder / name);
      if (const std::uint64_t limit = read_limit(file); limit != 0) least = std::min(least, limit);
    }
  };
  lower(unified, "memory.max");
  lower("memory", "memory.limit_in_bytes");
  return least;
}

}  // namespace foveal::cpu
