// The plans of `select`, and Qwen's step over caches that its caller keeps.
#include "check/caches.hpp"
#include "plan/plan.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

using check::f16;
using check::f32;

struct Context {
  std::int64_t batch, tokens, blocks, budget;
};

core::Operation selecting(const Context& sizes) {
  Select select{.index_q = tensor(f32, {sizes.batch, 4, sizes.tokens, 128}),
                .index_k = tensor(f32, {sizes.batch, sizes.blocks, 128}),
                .out = tensor(FOVEAL_DTYPE_I32, {sizes.batch, 1, sizes.tokens, sizes.budget + 3}),
                .budget = sizes.budget,
                .block_size = 4,
                .fill_budget = true};
  return core::validate(detail::header(select));
}

std::int64_t selection_scratch_used(const std::vector<plan::Pass>& passes) {
  std::int64_t end = 0;
  for (const plan::Pass& pass : passes) {
    for (const auto& [unused, tensor] : pass.tensors) {
      if (tensor.buffer) end = std::max(end, tensor.span().end);  // Only the scratch has one.
    }
  }
  return end;
}

TEST(SelectPlan, ScratchStaysUnder256MBAndCoversEverySmallerCall) {
  check::Random random(1);
  const auto up_to = [&](std::int64_t most) {
    return random.one_in(3)
               ? most
               : std::max<std::int64_t>(random.between(1, most) >> random.between(0, 12), 1);
  };
  for (int round = 0; round < 300; ++round) {
    const Context most{up_to(4), up_to(512), up_to(core::max_scored_blocks), 4 * up_to(1 << 22)};
    const plan::Capabilities limits = plan::profile_named(
        random.pick({"nvidia", "amd", "phone", "webgpu-apple", "webgpu-phone"}));
    const plan::Choice choice = plan::choose(selecting(most), limits);
    ASSERT_LT(choice.scratch_bytes, 256'000'000);
    for (const plan::Kernel& kernel : choice.kernels)
      ASSERT_LE(kernel.pipeline.constants.shared_bytes(), limits.max_shared_bytes);
    const Context call{up_to(most.batch), up_to(std::min<std::int64_t>(most.tokens, 20)),
                       up_to(most.blocks), 4 * up_to(most.budget / 4)};
    ASSERT_LE(selection_scratch_used(plan::schedule(choice, selecting(call), {})),
              choice.scratch_bytes);
  }
}

TEST(SelectPlan, ATileWaitsForTheLastOnesScoresToBeRead) {
  const core::Operation call = selecting({1, 2048, 65536, 2048});
  const std::vector<plan::Pass> passes =
      plan::schedule(plan::choose(call, plan::profile_named("nvidia")), call, {});
  ASSERT_EQ(passes.size(), 8);
  for (std::size_t index = 1; index < passes.size(); ++index)
    EXPECT_TRUE(passes[index].needs_barrier);
}

TEST(SelectPlan, TooManyTilesAreRefused) {
  const auto schedule = [](std::int64_t tokens) {
    const core::Operation call = selecting({1, tokens, core::max_scored_blocks, 2048});
    return plan::schedule(plan::choose(call, plan::profile_named("nvidia")), call, {});
  };
  EXPECT_LE(schedule(1000).size(), core::max_dispatches);
  EXPECT_TRUE(fails_with("the limit of 65536 dispatches", [&] { schedule(1 << 24); }));
}

TEST(QwenSparse, PagesAndARingOfRawKeysGiveTheBitsOfWholeCaches) {
  constexpr std::int64_t capacity = 48;
  constexpr std::int64_t chunk = 6;
  check::Arena arena(device());
  check::Trial trial(device(), arena, FOVEAL_KERNEL_AUTO);
  const QwenSparse inputs{.q = trial.tensor(f16, {1, 2, chunk, 64}, trial.normal()),
                          .k = trial.tensor(f16, {1, 1, chunk, 64}, trial.normal()),
                          .v = trial.tensor(f16, {1, 1, chunk, 64}, trial.normal()),
                          .index_q = trial.tensor(f16, {1, 4, chunk, 128}, trial.normal()),
                          .index_k = trial.tensor(f16, {1, chunk, 128}, trial.normal()),
                          .kv_lengths = trial.integers({0}),
                          .rotary = check::rotary_tables(trial, capacity, 16),
                          .budget = 8};
  Recording recording = device().create_recording();
  const auto record = [&](const check::CacheKind& kind, std::int64_t raw_slots) {
    const check::CacheTensors cache = check::empty_cache(trial, {.kv_length = capacity}, kind);
    QwenSparse step = inputs;
    step.k_cache = cache.k;
    step.v_cache = cache.v;
    step.page_table = cache.page_table;
    step.raw_index_cache = arena.place(f16, {1, raw_slots, 128});
    step.raw_index_ring = raw_slots < capacity;
    step.pooled_index_cache = arena.place(f32, {1, capacity / 4, 128});
    step.out = arena.place(f16, {1, 2, chunk, 64});
    const Prepared prepared = device().prepare(step);
    recording.record(prepared.bind(step, device().create_buffer(prepared.scratch_bytes())));
    return step.out;
  };
  const Tensor whole = record({}, capacity);
  const Tensor frugal = record({.page_size = 8}, chunk + 3);
  for (std::int64_t length = chunk; length <= capacity; length += chunk) {
    for (const Tensor& rows : {inputs.k, inputs.v, inputs.index_k})
      arena.fill(rows, trial.normal());
    arena.fill(inputs.kv_lengths, check::constant(static_cast<double>(length)));
    arena.upload();
    recording.run();
    arena.download();
    EXPECT_LT(std::abs(arena.at(whole, {0, 1, chunk - 1, 63})), 5);
    EXPECT_EQ(arena.bits_of(whole), arena.bits_of(frugal));
  }
  EXPECT_TRUE(fails_with("a ring of 8 slots is too small", [&] { record({}, chunk + 2); }));
}

}  // namespace
}  // namespace foveal::tests
