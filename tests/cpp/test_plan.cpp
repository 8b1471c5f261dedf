// Planning needs no GPU, so these hold for devices that nobody here has.
#include <cmath>
#include <cstring>

#include "plan/kernels/tuned_rows.hpp"
#include "plan/pass_builder.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

using check::Sizes;

core::Operation validated(Attend attend) { return core::validate(detail::header(attend)); }

plan::Choice choose(const Attend& attend, const char* profile = "nvidia") {
  return plan::choose(validated(attend), plan::profile_named(profile));
}

std::vector<plan::Pass> schedule(const Attend& attend, const char* profile = "nvidia") {
  return plan::schedule(choose(attend, profile), validated(attend), {});
}

std::string kernel_for(const Sizes& sizes, const char* profile) {
  const Attend attend = signature(sizes);
  return plan::explain(choose(attend, profile), schedule(attend, profile)).steps.at(0).kernel;
}

plan::AttendParameters parameters_of(const plan::Pass& pass) {
  plan::AttendParameters parameters{};
  std::memcpy(&parameters, pass.parameters.data(), sizeof parameters);
  return parameters;
}

// A partial's element stands for a whole row, which reaches to the next split.
std::int64_t scratch_used(const std::vector<plan::Pass>& passes) {
  std::int64_t end = 0;
  for (const plan::Pass& pass : passes) {
    for (const auto& [unused, tensor] : pass.tensors) {
      if (!tensor.buffer) continue;  // Only the scratch has one.
      end = std::max(end, tensor.span().end - 4 + tensor.stride_bytes(core::channel_axis));
    }
  }
  return end;
}

constexpr Sizes prefill{
    .q_heads = 32, .kv_heads = 8, .q_length = 4096, .kv_length = 4096, .head_dim = 128};
constexpr Sizes decode{.q_heads = 32, .kv_heads = 8, .kv_length = 32768, .head_dim = 128};

TEST(Plan, TakesTheFastestKernelThatADeviceCanRun) {
  EXPECT_EQ(kernel_for(prefill, "nvidia"), "prefill_matrix_tall");
  EXPECT_EQ(kernel_for(prefill, "amd"), "prefill_matrix");
  EXPECT_EQ(kernel_for(prefill, "intel"), "prefill_matrix");
  EXPECT_EQ(kernel_for(prefill, "phone"), "prefill_tiled");
  EXPECT_EQ(kernel_for(decode, "nvidia"), "decode_matrix");
  EXPECT_EQ(kernel_for(prefill, "amd-rdna2"), "prefill_dot2");
  EXPECT_EQ(kernel_for(decode, "apple"), "decode_subgroup");
  EXPECT_EQ(kernel_for(decode, "intel-arc-a"), "decode_tiled") << "its subgroups are too narrow";
  EXPECT_EQ(kernel_for(decode, "phone"), "decode_tiled");
}

TEST(Plan, KeepsKeysThatF16WouldRoundOffDot2) {
  for (const foveal_dtype dtype : {FOVEAL_DTYPE_F32, FOVEAL_DTYPE_BF16}) {
    Attend attend = signature(prefill);
    attend.k.dtype = attend.v.dtype = dtype;
    EXPECT_EQ(choose(attend, "amd-rdna2").find(plan::Role::many_rows)->name, "prefill_tiled");
  }
}

// A tuning file of release 0.1 may have these, for a GPU with 48 KiB.
TEST(Plan, FitsTheTilesThatPrefillTiledWasTunedTo) {
  for (const char* tunables :
       {"key_blocks=4,thread_rows=1", "key_blocks=2,thread_rows=4", "key_blocks=1,thread_rows=8"}) {
    const plan::Fit fit = plan::fit_exactly({FOVEAL_KERNEL_PREFILL_TILED, tunables},
                                            std::get<core::Attend>(validated(signature(prefill))),
                                            plan::profile_named("nvidia-turing"));
    EXPECT_EQ(fit.obstacle, "") << tunables;
  }
}

TEST(Plan, CountsApplesCoresByTheChipsName) {
  EXPECT_EQ(plan::apple_core_count("Apple M1 (G13G B1)"), 10U);
  EXPECT_EQ(plan::apple_core_count("Apple A18 Pro GPU"), 10U);
  EXPECT_EQ(plan::apple_core_count("Apple M4 Pro"), 20U);
  EXPECT_EQ(plan::apple_core_count("Apple M3 Ultra"), 80U);
}

TEST(Plan, KeepsATransposedDecodeToOneTeam) {
  Attend attend = signature(decode);
  attend.tuning = {.kernel = FOVEAL_KERNEL_DECODE_MATRIX, .tunables = "teams=2"};
  EXPECT_EQ(choose(attend, "amd").kernels.at(0).pipeline.constants.tile_rows, 16);
}

TEST(Plan, TakesTallTilesOnlyForCallsThatFillThem) {
  const plan::Choice choice = choose(signature(prefill));
  const auto role_for = [&](std::int64_t tokens) {
    Sizes sizes = prefill;
    sizes.q_length = sizes.kv_length = tokens;
    return plan::schedule(choice, validated(signature(sizes)), {}).at(0).role;
  };
  EXPECT_EQ(role_for(4096), plan::Role::most_rows);
  EXPECT_EQ(role_for(512), plan::Role::many_rows);

  // Many sequences, each of which would leave half of its tile empty.
  Sizes crowd = prefill;
  crowd.batch = 500;
  crowd.q_length = 32;
  EXPECT_EQ(kernel_for(crowd, "nvidia"), "prefill_matrix");
  Sizes wide = prefill;
  wide.head_dim = 192;
  EXPECT_EQ(kernel_for(wide, "nvidia"), "prefill_matrix");
}

TEST(Plan, KeepsAnInvariantBatchToOneOrderOfSums) {
  Attend attend = signature(prefill);
  attend.batch_invariant = true;
  EXPECT_EQ(choose(attend).find(plan::Role::most_rows), nullptr);
  for (const plan::Pass& pass : schedule(attend)) EXPECT_EQ(pass.counters, 0);
}

TEST(Plan, KeepsAnF32CacheOffTheMatricesUnlessAsked) {
  Attend attend = signature({.q_length = 500, .kv_length = 500, .dtype = check::f32});
  EXPECT_EQ(choose(attend).find(plan::Role::many_rows)->name, "prefill_tiled");
  attend.round_cache_to_f16 = true;
  EXPECT_EQ(choose(attend).find(plan::Role::many_rows)->name, "prefill_matrix");
}

TEST(Plan, SaysWhyAForcedKernelCannotRun) {
  Attend attend = signature(decode);
  attend.tuning.kernel = FOVEAL_KERNEL_DECODE_MATRIX;
  EXPECT_TRUE(fails_with("decode_matrix cannot run: the device has no usable f16 matrices",
                         [&] { choose(attend, "phone"); }));
  const plan::Capabilities unknown =
      plan::lowered(plan::profile_named("amd"), {.without = FOVEAL_FEATURE_LANE_LAYOUT});
  EXPECT_TRUE(fails_with("no lane layout", [&] { plan::choose(validated(attend), unknown); }));
}

TEST(Plan, FitsEveryHeadSizeIntoEveryDevice) {
  for (const std::string& profile : plan::profile_names()) {
    const plan::Capabilities limits = plan::profile_named(profile);
    for (std::int64_t head_dim = 1; head_dim <= core::max_head_dim; ++head_dim) {
      for (const std::int64_t value_dim : {std::int64_t{1}, head_dim, core::max_head_dim}) {
        const Attend attend = signature({.q_heads = 16,
                                         .q_length = 999,
                                         .kv_length = 999,
                                         .head_dim = head_dim,
                                         .value_dim = value_dim});
        for (const plan::Kernel& kernel : choose(attend, profile.c_str()).kernels) {
          ASSERT_LE(kernel.pipeline.constants.shared_bytes(), limits.max_shared_bytes)
              << profile << head_dim;
          ASSERT_LE(kernel.pipeline.constants.workgroup_threads, limits.max_workgroup_threads);
        }
      }
    }
  }
}

TEST(Plan, KeepsItsTilesForAPagedCache) {
  for (const foveal_dtype cache : {check::f16, FOVEAL_DTYPE_I8}) {
    for (const std::int64_t head_dim : {64, 128, 256}) {
      core::Attend call = plan::call_like({.cache = cache, .head_dim = head_dim}, 1000);
      const auto tile_keys = [&] {
        const plan::Choice choice = plan::choose(call, plan::profile_named("nvidia"));
        return choice.find(plan::Role::many_rows)->pipeline.constants.tile_keys;
      };
      const std::uint32_t contiguous = tile_keys();
      call.cache.page_table = {.dtype = FOVEAL_DTYPE_I32, .shape = {1, 1, 1, 1}};
      EXPECT_EQ(tile_keys(), contiguous) << head_dim;
    }
  }
}

TEST(Plan, FitsSparsePatternsIntoEveryDevice) {
  for (const std::string& profile : plan::profile_names()) {
    for (const std::int64_t head_dim : {8, 128, 256, 576, 1024}) {
      for (const std::int64_t q_heads : {1, 12, 128}) {
        const Attend dense = signature(
            {.q_heads = q_heads, .q_length = 999, .kv_length = 999, .head_dim = head_dim});
        std::vector<Attend> calls(5, dense);
        calls[0].indices = tensor(FOVEAL_DTYPE_I32, {1, 1, 999, 2051});
        for (std::size_t index = 1; index < calls.size(); ++index) {
          calls[index].blocks = {tensor(FOVEAL_DTYPE_I32, {q_heads, 64}),
                                 tensor(FOVEAL_DTYPE_I32, {q_heads, 99}), 8U << index};
        }
        for (const Attend& call : calls) {
          const plan::Choice choice = choose(call, profile.c_str());
          for (const plan::Kernel& kernel : choice.kernels)
            ASSERT_LE(kernel.pipeline.constants.shared_bytes(),
                      choice.capabilities.max_shared_bytes);
          ASSERT_LE(scratch_used(schedule(call, profile.c_str())), choice.scratch_bytes);
        }
      }
    }
  }
}

TEST(Plan, AsksForNoSubgroupWidthUnlessItUsesMatrices) {
  // A device whose subgroups can only be 64 wide has no usable matrices, as the phone has none.
  for (const plan::Kernel& kernel : choose(signature(prefill), "phone").kernels)
    EXPECT_EQ(kernel.pipeline.subgroup_size, 0);
  EXPECT_EQ(choose(signature(prefill), "amd").find(plan::Role::many_rows)->pipeline.subgroup_size,
            32);
}

TEST(Plan, CompilesNothingNewForAnotherLength) {
  Sizes other = prefill;
  other.batch = 3;
  other.q_length = other.kv_length = 777;
  for (const plan::Role role : {plan::Role::few_rows, plan::Role::many_rows}) {
    EXPECT_EQ(choose(signature(prefill)).find(role)->pipeline,
              choose(signature(other)).find(role)->pipeline);
  }
}

TEST(Plan, SplitsKeysOnlyToFillTheDevice) {
  const std::vector<plan::Pass> alone = schedule(signature(decode));
  EXPECT_GE(alone.at(0).grid[0] * alone[0].grid[1], 132);
  EXPECT_LT(schedule(signature(decode), "phone")[0].key_splits, alone[0].key_splits);

  Sizes crowd = decode;
  crowd.batch = 256;
  EXPECT_EQ(schedule(signature(crowd)).size(), 1);
  EXPECT_EQ(schedule(signature(prefill)).size(), 1);
}

TEST(Plan, GivesUpAFewSplitsToSpareTheReductionARound) {
  const auto splits = [](std::int64_t kv_heads) {
    const Sizes sizes{.q_heads = kv_heads, .kv_heads = kv_heads, .kv_length = 50000};
    return schedule(signature(sizes)).at(0).key_splits;
  };
  EXPECT_EQ(splits(8), 32);  // Of 33.
  EXPECT_EQ(splits(6), 44);
  EXPECT_EQ(splits(24), 11);
}

TEST(Plan, ReducesInASecondPassUnlessTheLastSplitIsFaster) {
  const std::vector<plan::Pass> own = schedule(signature(decode));
  ASSERT_EQ(own.size(), 1);
  EXPECT_EQ(own[0].counters, decode.kv_heads);
  EXPECT_NE(parameters_of(own[0]).options.flags & plan::REDUCES_OWN_SPLITS, 0);

  // With one KV head, a single workgroup would have to read the results of all others.
  Sizes one_head = decode;
  one_head.kv_heads = 1;
  plan::Capabilities no_counters = plan::profile_named("nvidia");
  no_counters.has_counters = false;
  const core::Operation call = validated(signature(decode));
  for (const std::vector<plan::Pass>& passes :
       {schedule(signature(one_head)), plan::schedule(plan::choose(call, no_counters), call, {})}) {
    ASSERT_EQ(passes.size(), 2);
    EXPECT_EQ(passes[0].counters, 0);
    EXPECT_FALSE(passes[0].needs_barrier);
    EXPECT_TRUE(passes[1].needs_barrier);
  }
}

TEST(Plan, NeedsLittleScratchForALongPrefill) {
  for (const std::string& profile : plan::profile_names()) {
    for (const std::int64_t head_dim : {64, 128, 256, 576}) {
      const Attend attend = signature({.q_heads = 32,
                                       .kv_heads = 8,
                                       .q_length = 131072,
                                       .kv_length = 131072,
                                       .head_dim = head_dim});
      EXPECT_LT(choose(attend, profile.c_str()).scratch_bytes, 64'000'000) << profile << head_dim;
    }
  }
}

TEST(Plan, ScratchCoversEverySmallerCall) {
  check::Random random(1);
  for (int round = 0; round < 3000; ++round) {
    Sizes sizes{.batch = random.between(1, 40),
                .kv_heads = random.between(1, 9),
                .q_length = random.between(1, random.pick({4, 600, 9000})),
                .kv_length = random.between(1, random.pick({300, 200000})),
                .head_dim = random.between(1, 576)};
    sizes.q_heads = sizes.kv_heads * random.between(1, 20);
    Attend attend = signature(sizes);
    const foveal_tuning tuning{.key_splits = random.pick({0U, 0U, 0U, 3U})};
    attend.tuning = tuning;
    plan::Choice choice = choose(attend, random.pick({"nvidia", "amd", "phone"}));
    choice.capabilities.slice_seconds = INFINITY;  // As in the next test.
    for (std::int64_t* size : {&sizes.batch, &sizes.q_length, &sizes.kv_length})
      *size = random.between(1, random.pick({std::int64_t{1}, *size, *size}));
    attend = signature(sizes);
    attend.tuning = tuning;
    ASSERT_LE(scratch_used(plan::schedule(choice, validated(attend), {})), choice.scratch_bytes)
        << round;
  }
}

// Packed if `tokens` is not 0.
Attend ragged(const Sizes& sizes, std::int64_t tokens, bool is_invariant) {
  Attend attend = signature(sizes);
  attend.batch_invariant = is_invariant;
  if (tokens == 0) return attend;
  attend.q = attend.out = tensor(sizes.dtype, {tokens, sizes.q_heads, sizes.head_dim});
  attend.q_starts = tensor(FOVEAL_DTYPE_I32, {sizes.batch + 1});
  return attend;
}

TEST(Plan, ScratchCoversEverySmallerRaggedCall) {
  check::Random random(3);
  for (int round = 0; round < 6000; ++round) {
    Sizes sizes{.batch = random.between(1, random.pick({4, 300})),
                .kv_heads = random.between(1, 9),
                .q_length = random.between(1, random.pick({4, 40, 600, 2500})),
                .kv_length = random.between(1, random.pick({300, 200000})),
                .head_dim = random.between(1, 576)};
    sizes.q_heads = sizes.kv_heads * random.between(1, random.pick({8, 150}));
    const bool is_packed = !random.one_in(3);
    const bool is_invariant = !is_packed || random.one_in(3);
    const foveal_tuning tuning{
        random.pick({FOVEAL_KERNEL_AUTO, FOVEAL_KERNEL_AUTO, FOVEAL_KERNEL_AUTO,
                     FOVEAL_KERNEL_DECODE_TILED, FOVEAL_KERNEL_PREFILL_TILED}),
        random.pick({0U, 0U, 0U, 3U})};
    const auto call = [&] {
      Attend attend = ragged(sizes, is_packed ? sizes.q_length : 0, is_invariant);
      attend.tuning = tuning;
      return attend;
    };
    plan::Choice choice = choose(call(), random.pick({"nvidia", "amd", "phone"}));
    // Slices share their scratch, and the longest of these calls would have too many.
    choice.capabilities.slice_seconds = INFINITY;
    for (std::int64_t* size : {&sizes.batch, &sizes.q_length, &sizes.kv_length})
      *size = random.between(1, random.pick({std::int64_t{1}, *size, *size}));
    ASSERT_LE(scratch_used(plan::schedule(choice, validated(call()), {})), choice.scratch_bytes)
        << round;
  }
}

TEST(Plan, ScratchCoversTallTilesBesideATunedKernel) {
  const plan::TunedRow as_tall{
      {FOVEAL_KERNEL_PREFILL_MATRIX, check::f16, 64},
      {FOVEAL_KERNEL_PREFILL_MATRIX, "teams=16,key_blocks=4,min_split_keys=512"}};
  const core::Operation call =
      validated(ragged({.batch = 80, .q_heads = 32, .kv_heads = 8, .kv_length = 512}, 800, false));
  const plan::Choice choice = plan::choose(call, plan::profile_named("nvidia"), {as_tall});
  const std::vector<plan::Pass> passes = plan::schedule(choice, call, {});
  ASSERT_EQ(passes.at(0).role, plan::Role::most_rows);
  EXPECT_LE(scratch_used(passes), choice.scratch_bytes);
}

TEST(Plan, GivesEachSequenceOfAPackedBatchItsOwnFamily) {
  Sizes sizes = decode;
  sizes.batch = 9;
  const std::vector<plan::Pass> passes = schedule(ragged(sizes, 2048 + 8, false));
  ASSERT_EQ(passes.size(), 3);
  EXPECT_EQ(passes[0].role, plan::Role::most_rows);
  // The chunk's tiles, and no more than one spare for each sequence.
  EXPECT_EQ(passes[0].grid, (plan::Grid{8, 32 + 9, 1}));
  EXPECT_EQ(passes[1].role, plan::Role::few_rows);
  EXPECT_GT(passes[1].key_splits, 1);
  EXPECT_FALSE(passes[1].needs_barrier);
  EXPECT_TRUE(passes[2].needs_barrier);
}

TEST(Plan, SlicesALongPrefillByDefault) {
  const auto slices = [](const Sizes& sizes, const char* profile) {
    return std::ranges::count(schedule(signature(sizes), profile), true, &plan::Pass::starts_slice);
  };
  Sizes sizes = prefill;
  EXPECT_EQ(slices(sizes, "nvidia"), 1);
  EXPECT_GT(slices(sizes, "phone"), 10);
  sizes.q_length = sizes.kv_length = 131072;
  std::uint64_t workgroups = 0;
  for (const plan::Pass& pass : schedule(signature(sizes))) {
    EXPECT_LE(pass.seconds, 0.1);
    workgroups += std::uint64_t{pass.grid[0]} * pass.grid[1] * pass.grid[2];
  }
  EXPECT_EQ(workgroups, 32 * 131072 / 256);
  EXPECT_GT(slices(sizes, "nvidia"), 10);
}

// WebGPU calls a Radeon with two cores the same as one with 96.
TEST(Plan, SlicesByAMeasuredRateAndKeepsTheSplits) {
  Sizes sizes = prefill;
  sizes.q_length = 512;
  sizes.kv_length = 32768;
  const core::Operation call = validated(signature(sizes));
  const auto passes_at = [&](double measured_flops) {
    plan::Capabilities capabilities = plan::profile_named("webgpu-windows");
    capabilities.measured_flops = measured_flops;
    return plan::schedule(plan::choose(call, capabilities), call, {});
  };
  const std::vector<plan::Pass> small = passes_at(4e11);
  const std::vector<plan::Pass> large = passes_at(6e13);
  const auto slices = [](const std::vector<plan::Pass>& passes) {
    return std::ranges::count(passes, true, &plan::Pass::starts_slice);
  };
  // The call has 275 GFLOP, and a slice has room for a fortieth of the peak.
  EXPECT_GE(slices(small), 27);
  EXPECT_EQ(slices(large), 1);
  for (const plan::Pass& pass : small) EXPECT_LE(pass.seconds, 0.1);
  EXPECT_EQ(small.front().key_splits, large.front().key_splits);
}

TEST(Plan, AppendsToASequencePast32Bits) {
  Append append{.k = tensor(check::f16, {5, 1, 1, 64}),
                .k_cache = tensor(check::f16, {5, 1, 16, 64})};
  std::ranges::copy(std::array<std::int64_t, 4>{1 << 30, 0, 64, 1},
                    std::begin(append.k_cache.strides));
  const core::Operation call = core::validate(detail::header(append));
  const plan::Pass pass =
      plan::schedule(plan::choose(call, plan::profile_named("phone")), call, {}).at(0);
  plan::AppendParameters parameters{};
  std::memcpy(&parameters, pass.parameters.data(), sizeof parameters);
  EXPECT_EQ(pass.grid[2], 5);
  EXPECT_EQ(4 * parameters.streams[plan::K_STREAM].destination.sequence_stride.bits,
            std::uint64_t{1} << 33U);
}

TEST(Plan, CutsAGridThatIsTooLarge) {
  const std::vector<plan::Pass> passes = schedule(signature({.batch = 70000}));
  ASSERT_EQ(passes.size(), 2);
  EXPECT_EQ(passes[0].grid[2], 65535);
  EXPECT_EQ(passes[1].grid[2], 70000 - 65535);
  EXPECT_EQ(parameters_of(passes[1]).origin.z, 65535);
  EXPECT_FALSE(passes[1].needs_barrier);
}

TEST(Plan, DividesByMultiplying) {
  check::Random random(2);
  for (std::uint32_t value = 1; value <= core::max_heads; ++value) {
    const plan::Divisor divisor = plan::divisor_of(value);
    const auto multiple = static_cast<std::uint32_t>(random.between(1, INT32_MAX / value) * value);
    for (const std::uint32_t n :
         {0U, value - 1, value, multiple - 1, multiple, std::uint32_t{INT32_MAX}}) {
      const auto high = static_cast<std::uint32_t>(std::uint64_t{n} * divisor.multiplier >> 32U);
      ASSERT_EQ((n + high) >> divisor.shift, n / value);
    }
  }
}

TEST(Plan, KeepsOffsetsPast32Bits) {
  Attend attend = signature({.batch = 5, .kv_length = 16});
  attend.k.offset_bytes = std::uint64_t{5} << 32U;
  std::ranges::copy(
      std::array{std::int64_t{1} << 32U, std::int64_t{0}, std::int64_t{-64}, std::int64_t{1}},
      std::begin(attend.k.strides));
  const plan::TensorView k = parameters_of(schedule(attend).at(0)).k;
  EXPECT_EQ(k.address.bits, std::uint64_t{5} << 32U);
  EXPECT_EQ(k.sequence_stride.bits, std::uint64_t{1} << 33U);
  EXPECT_EQ(static_cast<std::int64_t>(k.token_stride.bits), -128);
}

}  // namespace
}  // namespace foveal::tests
