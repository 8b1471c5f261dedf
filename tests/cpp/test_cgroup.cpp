// On trees of folders that are laid out as Linux lays out /proc and /sys.
#include "check/random.hpp"
#include "cpu/cgroup.hpp"
#include "store/files.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

class Cgroup : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void put(const std::string& path, const std::string& text) {
    store::replace_file(root_ / path, text + "\n");
  }
  void put_v1_quota(const std::string& folder, std::int64_t quota) {
    put(folder + "/cpu.cfs_quota_us", std::to_string(quota));
    put(folder + "/cpu.cfs_period_us", "100000");
  }
  void put_quota(bool is_v1, const std::string& folder, std::int64_t quota) {
    if (is_v1) put_v1_quota(folder, quota);
    if (!is_v1) put(folder + "/cpu.max", (quota < 0 ? "max" : std::to_string(quota)) + " 100000");
  }
  [[nodiscard]] std::uint64_t processors() const { return cpu::cgroup_processors(root_); }

  store::Path root_ = store::unique_name(store::Path(testing::TempDir()) / "foveal", "test");
};

TEST_F(Cgroup, TheLeastQuotaOfAGroupAndItsParentsCounts) {
  check::Random random(1);
  for (int round = 0; round < 40; ++round) {
    std::filesystem::remove_all(root_);
    const bool is_v1 = random.one_in(2);
    put("proc/self/mountinfo", is_v1 ? "9 1 0:3 / /cg rw shared:4 - cgroup none rw,cpuacct,cpu"
                                     : "9 1 0:3 / /cg rw - cgroup2 none rw");
    std::uint64_t expected = cpu::unlimited;
    std::string group;
    for (std::int64_t depth = random.between(1, 4); depth > 0; --depth) {
      put_quota(is_v1, "cg" + group + "/sibling", 1000);
      group += "/a:b c.slice";
      const std::int64_t whole = random.one_in(2) ? random.between(2, 64) : 0;
      put_quota(is_v1, "cg" + group, whole != 0 ? whole * 100'000 - random.between(0, 99'999) : -1);
      if (whole != 0) expected = std::min(expected, static_cast<std::uint64_t>(whole));
    }
    put_quota(is_v1, "cg" + group + "/child", 1000);
    put("proc/self/cgroup", (is_v1 ? "5:cpuset:/sibling\n4:cpuacct,cpu:" : "0::") + group);
    EXPECT_EQ(processors(), expected) << "round " << round;
  }
}

TEST_F(Cgroup, AContainerSeesItsOwnGroupAtTheTop) {
  put("proc/self/cgroup", "0::/");
  put("proc/self/mountinfo", "9 1 0:3 / /sys/fs/cgroup ro - cgroup2 cgroup rw");
  put("sys/fs/cgroup/cpu.max", "50000 100000");
  EXPECT_EQ(processors(), 1);
  std::filesystem::remove_all(root_ / "proc");
  EXPECT_EQ(processors(), 1);
}

TEST_F(Cgroup, AContainerWithoutANamespaceHasItsGroupMounted) {
  put("proc/self/cgroup", "2:cpu,cpuacct:/docker/my app/worker\n0::/docker/my app");
  put("proc/self/mountinfo",
      "8 1 0:2 /docker/my\\040app /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
      "9 1 0:2 /docker/other /mnt/other ro - cgroup cgroup rw,cpu,cpuacct");
  put_v1_quota("mnt/other", 100'000);
  put_v1_quota("sys/fs/cgroup/cpu,cpuacct", 400'000);
  EXPECT_EQ(processors(), 4);
  put_v1_quota("sys/fs/cgroup/cpu,cpuacct/worker", 250'000);
  EXPECT_EQ(processors(), 3);
}

TEST_F(Cgroup, WhatIsMissingOrMalformedIsNoLimit) {
  EXPECT_EQ(processors(), cpu::unlimited);
  put("proc/self/cgroup", "nonsense");
  put("proc/self/mountinfo", "1 2 3\n\n9 1 0:3 / /\\0 rw - cgroup2");
  for (const char* text : {"", "100000", "100000 0", "-5 100000", "max max"}) {
    put("sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(processors(), cpu::unlimited) << text;
  }
}

TEST_F(Cgroup, MemoryIsLimitedLikewise) {
  put("proc/self/cgroup", "4:memory:/job/step\n0::/job/step");
  put("sys/fs/cgroup/job/step/memory.max", "max");
  EXPECT_EQ(cpu::cgroup_memory_bytes(root_), cpu::unlimited);
  put("sys/fs/cgroup/job/memory.max", "8589934592");
  EXPECT_EQ(cpu::cgroup_memory_bytes(root_), 8'589'934'592);
  put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "4096");
  put("sys/fs/cgroup/memory/job/step/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(cpu::cgroup_memory_bytes(root_), 4096);
}

}  // namespace
}  // namespace foveal::tests
