// What a mask costs in passes and scratch, and how prefill is shared over the cores.
#include "plan/plan.hpp"
#include "support.hpp"

namespace foveal::tests {
namespace {

struct Planned {
  plan::Choice choice;
  std::vector<plan::Pass> passes;

  explicit Planned(Attend attend) {
    const core::Operation call = core::validate(detail::header(attend));
    choice = plan::choose(call, plan::profile_named("nvidia"));
    passes = plan::schedule(choice, call, {});
  }

  [[nodiscard]] bool has(plan::Role role) const {
    return std::ranges::count(passes, role, &plan::Pass::role) != 0;
  }
};

Attend masked_signature(std::int64_t queries, std::int64_t keys, std::int64_t mask_heads = 1) {
  Attend attend = signature(
      {.q_heads = 32, .kv_heads = 8, .q_length = queries, .kv_length = keys, .head_dim = 128});
  attend.mask = tensor(FOVEAL_DTYPE_F16, {1, mask_heads, queries, keys});
  return attend;
}

TEST(PlanOfMasks, SummarizesALargeMaskInLittleScratch) {
  const Planned large(masked_signature(4096, 131072));
  EXPECT_TRUE(large.has(plan::Role::summarize_mask));
  EXPECT_LE(large.choice.mask_scratch_bytes, 16U << 20U);
}

TEST(PlanOfMasks, DoesWithoutASummaryThatWouldPassTheLimit) {
  const Planned huge(masked_signature(16384, 131072, 32));
  EXPECT_FALSE(huge.has(plan::Role::summarize_mask));
  EXPECT_LE(huge.choice.mask_scratch_bytes, 16U << 20U);
}

TEST(PlanOfMasks, MakesNoSummaryForAShortStepOrBesideAGivenOne) {
  EXPECT_FALSE(Planned(masked_signature(1, 1024)).has(plan::Role::summarize_mask));
  Attend attend = masked_signature(512, 8192);
  attend.mask_summary = tensor(FOVEAL_DTYPE_I32, {1, 1, 128, 8});
  const Planned given(attend);
  EXPECT_FALSE(given.has(plan::Role::summarize_mask));
  EXPECT_EQ(given.choice.mask_scratch_bytes, 0U);
}

TEST(PlanOfMasks, ListsOnlyAMaskThatIsSparseEnough) {
  Attend attend = masked_signature(512, 65536);
  for (const auto& [promise, pattern] :
       {std::pair(2048, plan::PATTERN_INDICES), {30000, plan::PATTERN_MASK}}) {
    attend.max_visible_keys = promise;
    const Planned planned(attend);
    EXPECT_EQ(planned.choice.kernels.front().pipeline.constants.key_pattern, pattern);
    EXPECT_TRUE(planned.has(plan::Role::list_mask));  // It checks the promise either way.
  }
}

TEST(PlanOfRounds, SplitsTheKeysOfALastPartialRoundUnlessTheBatchIsInvariant) {
  Attend attend = signature(
      {.q_heads = 24, .kv_heads = 24, .q_length = 4608, .kv_length = 4608, .head_dim = 128});
  const Planned balanced(attend);
  ASSERT_EQ(balanced.passes.size(), 3U);
  EXPECT_EQ(balanced.passes[0].key_splits, 1U);
  EXPECT_GT(balanced.passes[1].key_splits, 1U);
  attend.batch_invariant = true;
  const Planned invariant(attend);
  EXPECT_EQ(invariant.passes[0].whole_grid, invariant.passes[0].grid);
  EXPECT_EQ(invariant.passes[0].key_splits, 1U);
}

}  // namespace
}  // namespace foveal::tests
