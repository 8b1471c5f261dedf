// The fuzzers' targets on seeded inputs, and on any that a fuzzer once failed on.
#include <filesystem>
#include <fstream>
#include <random>

#include "support.hpp"
#include "targets.hpp"

namespace foveal::tests {
namespace {

using Target = bool (*)(fuzz::Input);

void replay_regressions(const char* name, Target target) {
  const std::filesystem::path folder = std::filesystem::path(FOVEAL_FUZZ_REGRESSIONS) / name;
  if (!exists(folder)) return;
  for (const auto& sequence : std::filesystem::directory_iterator(folder)) {
    std::ifstream file(sequence.path(), std::ios::binary);
    const std::vector<std::uint8_t> input(std::istreambuf_iterator<char>(file), {});
    EXPECT_NO_THROW(target(input)) << sequence.path();
  }
}

void run_slice(const char* name, Target target, unsigned count) {
  replay_regressions(name, target);
  unsigned accepted = 0;
  std::vector<std::uint8_t> input(300);
  for (unsigned seed = 0; seed < count; ++seed) {
    std::mt19937 engine(seed);
    for (std::uint8_t& byte : input) byte = static_cast<std::uint8_t>(engine());
    ASSERT_NO_THROW(accepted += target(input) ? 1U : 0U) << "seed " << seed;
  }
  // A target that is always refused, or never, tests little.
  EXPECT_GT(accepted, count / 10);
  EXPECT_LT(accepted, count);
}

TEST(Fuzz, Npy) { run_slice("npy", fuzz::fuzz_npy, 1000); }
TEST(Fuzz, Safetensors) { run_slice("safetensors", fuzz::fuzz_safetensors, 1000); }
TEST(Fuzz, Tuning) { run_slice("tuning", fuzz::fuzz_tuning, 1000); }
TEST(Fuzz, Plan) { run_slice("plan", fuzz::fuzz_plan, 2000); }
TEST(Fuzz, Run) { run_slice("run", fuzz::fuzz_run, 2000); }
TEST(Fuzz, Layout) { run_slice("layout", fuzz::fuzz_layout, 1000); }
TEST(Fuzz, KvCache) { run_slice("kv_cache", fuzz::fuzz_kv_cache, 300); }

}  // namespace
}  // namespace foveal::tests
