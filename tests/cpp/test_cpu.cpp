// What only the CPU back end does.
#include <array>
#include <cfenv>
#include <cmath>
#include <map>
#include <numeric>

#include "core/thread_pool.hpp"
#include "cpu/simd.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

using check::f32;

Device open_cpu(std::uint32_t threads) { return Device({.name = "cpu", .cpu_threads = threads}); }

std::vector<std::byte> bits_with(std::uint32_t threads, const check::Sizes& sizes,
                                 int rounding = FE_TONEAREST) {
  const Device cpu = open_cpu(threads);
  check::Arena arena(cpu);
  check::Trial trial(cpu, arena, FOVEAL_KERNEL_AUTO);
  Attend attend = trial.random_attend(sizes);
  attend.causal = true;
  Recording recording = trial.record(attend);
  std::fesetround(rounding);
  trial.execute(recording, attend);
  EXPECT_EQ(std::fegetround(), rounding);
  std::fesetround(FE_TONEAREST);
  return arena.bits_of(attend.out);
}

// Long enough for the keys to be split at some numbers of threads, and not at others.
TEST(Cpu, AnyNumberOfThreadsGivesTheSameBits) {
  for (const std::int64_t q_length : {1, 3, 70}) {
    const check::Sizes sizes{.q_heads = 8,
                             .kv_heads = 2,
                             .q_length = q_length,
                             .kv_length = 4500,
                             .head_dim = 32,
                             .dtype = f32};
    const std::vector<std::byte> alone = bits_with(1, sizes);
    for (const std::uint32_t threads : {2U, 3U, 16U})
      EXPECT_EQ(bits_with(threads, sizes), alone) << threads;
  }
}

TEST(Cpu, TheCallersRoundingIsNeitherUsedNorChanged) {
  const check::Sizes sizes{.q_heads = 4, .q_length = 100, .kv_length = 300, .dtype = f32};
  EXPECT_EQ(bits_with(2, sizes, FE_UPWARD), bits_with(2, sizes));
}

TEST(Cpu, ARecordingWorksInTheCallersMemory) {
  const Device cpu = open_cpu(2);
  alignas(16) std::array<float, 32> memory{};
  const Buffer buffer = cpu.adopt_memory(memory.data(), sizeof memory);
  const Tensor cache = buffer.tensor(f32, {1, 1, 2, 8}, 32);
  const Attend attend{.q = buffer.tensor(f32, {1, 1, 1, 8}),
                      .k = cache,
                      .v = cache,
                      .out = buffer.tensor(f32, {1, 1, 1, 8}, 96)};
  Recording recording = cpu.create_recording();
  recording.record(cpu.prepare(attend).bind(attend));
  for (const float value : {4.0F, 10.0F}) {
    memory[16] = value;
    recording.run();
    EXPECT_EQ(memory[24], value / 2);
  }
}

TEST(Cpu, AnOutputInHostMemoryMayOverwriteAnInput) {
  constexpr std::int64_t tokens = 500;
  std::vector<float> rows(tokens);
  std::iota(rows.begin(), rows.end(), 0.0F);
  const std::vector<float> zeros(tokens);
  const Tensor queries = tensor(zeros.data(), {1, 1, tokens, 1});
  const Tensor values = tensor(rows.data(), {1, 1, tokens, 1});
  open_cpu(2).run(Attend{.q = queries, .k = queries, .v = values, .out = values});
  for (const float mean : rows) ASSERT_FLOAT_EQ(mean, 249.5);
}

TEST(Cpu, RefusesWhatItCannotDo) {
  const Device cpu = open_cpu(1);
  alignas(16) std::array<float, 8> memory{};
  EXPECT_TRUE(
      fails_with("multiple of 16", [&] { static_cast<void>(cpu.adopt_memory(&memory[1], 4)); }));
  EXPECT_TRUE(fails_with("past the device's limit",
                         [&] { static_cast<void>(cpu.create_buffer(std::uint64_t{1} << 46U)); }));
  EXPECT_TRUE(fails_with("cpu_threads is 1025, and the limit is 1024", [] { open_cpu(1025); }));
  EXPECT_TRUE(fails_with("there is no cpu:mmx", [] { Device({.name = "cpu:mmx"}); }));
  Attend attend = signature({});
  attend.tuning.kernel = FOVEAL_KERNEL_DECODE_MATRIX;
  EXPECT_TRUE(fails_with("only the tiled ones", [&] { static_cast<void>(cpu.prepare(attend)); }));
}

TEST(Cpu, EveryInstructionSetWidensAndNarrowsEvery16BitValue) {
  constexpr std::size_t count = 1 << 16;
  std::vector<std::uint16_t> stored(count);
  std::iota(stored.begin(), stored.end(), std::uint16_t{0});
  const auto bytes = std::as_bytes(std::span(stored));
  std::map<foveal_dtype, std::vector<std::byte>> narrowed_by_the_best;
  for (const cpu::Simd& simd : cpu::instruction_sets()) {
    for (const foveal_dtype dtype : {check::f16, check::bf16}) {
      std::vector<float> wide(count);
      std::vector<std::byte> narrow(bytes.size());
      simd.widen(bytes.data(), {dtype, count, 2}, wide.data());
      simd.narrow(wide.data(), {dtype, count, 2}, narrow.data());
      for (std::size_t bits = 0; bits < count; ++bits) {
        const double value = core::load_element(&bytes[2 * bits], dtype);
        const double again = core::load_element(&narrow[2 * bits], dtype);
        ASSERT_TRUE(std::isnan(value) ? std::isnan(wide[bits]) && std::isnan(again)
                                      : wide[bits] == value && again == value)
            << simd.name << ' ' << core::name_of(dtype) << ' ' << bits;
      }
      EXPECT_TRUE(narrow == narrowed_by_the_best.try_emplace(dtype, narrow).first->second)
          << simd.name;
    }
  }
}

TEST(Cpu, ThePoolRunsEachTaskOnceHoweverShortTheJobs) {
  core::ThreadPool pool(4);
  for (std::int64_t job = 0; job < 3000; ++job) {
    std::vector<int> runs(static_cast<std::size_t>(job % 9));
    pool.run(std::ssize(runs), [&](std::int64_t task, std::size_t /*thread*/) {
      ++runs[static_cast<std::size_t>(task)];
    });
    ASSERT_EQ(std::ranges::count(runs, 1), std::ssize(runs));
  }
}

}  // namespace
}  // namespace foveal::tests
