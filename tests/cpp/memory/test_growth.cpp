// Memory stays flat over time, and grows with a job no faster than the job does. Work shows in the
// counts of allocations and dispatches, which do not vary as times do.
#include "decoders.hpp"
#include "heap.hpp"
#include "plan/plan.hpp"

namespace foveal::tests {
namespace {

template <class Decoder>
void expect_flat_memory(const Device& device) {
  const int steps = from_environment("FOVEAL_TEST_STEPS", 400);
  constexpr int settled = 100;
  Decoder decoder(device);
  EXPECT_EQ(wrong_steps(decoder, 0, settled), 0);
  const std::int64_t own = live_bytes();
  const std::int64_t whole = process_heap_bytes();
  EXPECT_EQ(wrong_steps(decoder, settled, steps), 0);
  EXPECT_EQ(live_bytes(), own);
  // A driver's threads free a little later. Over 100,000 steps, the smallest leak is 3 MB.
  EXPECT_LT(process_heap_bytes() - whole, 1 << 20);
}

TEST(Growth, DecodingKeepsMemoryFlat) {
  // The validation layer has memory of its own, which grows.
  const Device plain({.name = device_name()});
  expect_flat_memory<CachedDecoder>(plain);
  expect_flat_memory<ReplayedDecoder>(plain);
}

// `job` takes a factor for its sizes.
testing::AssertionResult grows_at_most(std::int64_t times, const std::function<void(int)>& job) {
  job(1);
  const HeapUse usual = heap_use_of([&] { job(1); });
  const HeapUse large = heap_use_of([&] { job(10); });
  if (large.allocations <= times * usual.allocations && large.bytes <= times * usual.bytes)
    return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << usual.allocations << " allocations of " << usual.bytes << " bytes became "
         << large.allocations << " of " << large.bytes;
}

Attend usual_call(std::int64_t q_length, std::int64_t kv_length) {
  Attend call = signature({.q_heads = 32,
                           .kv_heads = 8,
                           .q_length = q_length,
                           .kv_length = kv_length,
                           .head_dim = 128});
  call.causal = true;
  return call;
}

TEST(Growth, PlansGrowWithTheWorkAndScratchDoesNot) {
  for (const std::string& profile : plan::profile_names()) {
    const auto planned = [&](Attend call) {
      const core::Operation operation = core::validate(detail::header(call));
      const plan::Choice choice = plan::choose(operation, plan::profile_named(profile));
      return std::pair(plan::schedule(choice, operation, {}).size(), choice.scratch_bytes);
    };
    const auto [passes, scratch] = planned(usual_call(8192, 131072));
    const auto [more_passes, more_scratch] = planned(usual_call(81920, 131072));
    EXPECT_LE(more_passes, 15 * passes) << profile;
    EXPECT_EQ(more_scratch, scratch) << profile;
    EXPECT_EQ(planned(usual_call(8192, 1310720)).second, scratch) << profile;
    EXPECT_TRUE(grows_at_most(2, [&](int factor) { planned(usual_call(1, 131072L * factor)); }))
        << profile;
  }
}

TEST(Growth, CheckingLengthsAndPagesTakesNoMemory) {
  constexpr std::int64_t pages = 512;
  const std::vector<std::int32_t> zeros(pages * 640);
  const std::vector<std::int32_t> lengths(640, pages * 16);
  EXPECT_TRUE(grows_at_most(1, [&](int factor) {
    const std::int64_t batch = 64L * factor;
    Attend call = signature({.batch = batch, .kv_length = 16});
    call.page_table = tensor(zeros.data(), {batch, pages});
    call.kv_lengths = tensor(lengths.data(), {batch});
    static_cast<void>(core::validate(detail::header(call)));
  }));
}

TEST(Growth, ALayoutCostsWhatItLists) {
  // A vector that doubles may take up to twice its share.
  EXPECT_TRUE(grows_at_most(20, [](int factor) {
    const std::int64_t length = 131072L * factor;
    const BlockLayout layout =
        BlockLayout::local_strided({.block_size = 64, .length = length, .local_blocks = 16});
    Attend call = usual_call(1, length);
    call.blocks = layout.blocks();
    static_cast<void>(core::validate(detail::header(call)));
  }));
  const std::vector<std::uint8_t> kept(std::size_t{1280} * 128, 1);
  EXPECT_TRUE(grows_at_most(20, [&](int factor) {
    BlockLayout::from_mask(tensor(kept.data(), FOVEAL_DTYPE_BOOL, {128L * factor, 128}), 64);
  }));
}

TEST(Growth, TheCpuTakesNothingForQueriesTimesKeysButItsBoundedScratch) {
  constexpr std::uint64_t most_scratch_bytes = 16U << 20U;
  const Device cpu({.name = "cpu"});
  ASSERT_LE(cpu.prepare(usual_call(81920, 1310720)).scratch_bytes(), most_scratch_bytes);
  const Buffer scratch = cpu.create_buffer(most_scratch_bytes);
  const std::vector<float> zeros(std::size_t{4000} * 8);
  const Buffer rows = cpu.create_buffer(zeros.size() * sizeof(float));
  const Buffer out = cpu.create_buffer(zeros.size() * sizeof(float));
  rows.write(zeros.data(), zeros.size() * sizeof(float));
  EXPECT_TRUE(grows_at_most(2, [&](int factor) {
    const Shape shape{1, 1, 400L * factor, 8};
    const Tensor input = rows.tensor(check::f32, shape);
    const Attend call{.q = input, .k = input, .v = input, .out = out.tensor(check::f32, shape)};
    Recording recording = cpu.create_recording();
    recording.record(cpu.prepare(call).bind(call, scratch));
    recording.run();
  }));
}

}  // namespace
}  // namespace foveal::tests
