// The tuner's decisions on made-up timings, and what the planner does with its rows.
#include "support.hpp"
#include "tune/search.hpp"

namespace foveal::tests {
namespace {

using Times = std::vector<double>;
constexpr plan::TunedKey decode_key{FOVEAL_KERNEL_DECODE_MATRIX, FOVEAL_DTYPE_F16, 128, 4};

// Times depend on how many times the default's workgroups a candidate has.
struct MadeUpTrack final : tune::Track {
  std::function<Times(double workgroups, tune::Look)> times;
  std::function<bool(double workgroups, tune::Look)> rightness = [](double, tune::Look) {
    return true;
  };
  double default_workgroups = 0;

  double workgroups(const tune::Candidate& candidate) {
    if (default_workgroups == 0) default_workgroups = candidate.kernel.resident_workgroups;
    return candidate.setting.kernel == decode_key.kernel
               ? candidate.kernel.resident_workgroups / default_workgroups
               : 1;
  }
  void compile(std::span<const tune::Candidate> /*candidates*/) override {}
  Times microseconds(const tune::Candidate& candidate, tune::Look look) override {
    return times(workgroups(candidate), look);
  }
  bool is_right(const tune::Candidate& candidate, tune::Look look) override {
    return rightness(workgroups(candidate), look);
  }
  tune::Finding search() {
    return tune::search(decode_key, plan::profile_named("nvidia"), *this, 2);
  }
};

Times faster_with_more(double workgroups, tune::Look /*look*/) {
  return {10 / workgroups, 100 / workgroups};
}

TEST(Tune, WalksToAFasterSetting) {
  MadeUpTrack track;
  track.times = faster_with_more;
  const tune::Finding finding = track.search();
  EXPECT_TRUE(finding.kept);
  EXPECT_EQ(finding.speed_ups, (Times{4, 4}));
}

TEST(Tune, KeepsNoSlightGainNoLuckAndNoCliff) {
  const Times usual{10, 100, 50};
  const std::vector<std::array<Times, 2>> quick_and_thorough{{Times{9.9, 98, 50}, {9.9, 98, 50}},
                                                             {Times{5, 50, 50}, usual},
                                                             {Times{11, 20, 50}, {11, 20, 50}},
                                                             {Times{5, 50, 50}, {5, 50, 60}}};
  for (const std::array<Times, 2>& times : quick_and_thorough) {
    MadeUpTrack track;
    track.times = [&](double workgroups, tune::Look look) {
      return workgroups > 1 ? times[look == tune::Look::quick ? 0 : 1] : usual;
    };
    EXPECT_FALSE(track.search().kept);
  }
}

TEST(Tune, ReportsAWrongResultAndNeverKeepsIt) {
  for (const tune::Look shows_in : {tune::Look::quick, tune::Look::thorough}) {
    MadeUpTrack track;
    track.times = faster_with_more;
    track.rightness = [&](double workgroups, tune::Look look) {
      return workgroups <= 1 || look != shows_in;
    };
    const tune::Finding finding = track.search();
    EXPECT_FALSE(finding.kept);
    EXPECT_GT(std::ranges::count(finding.trials, tune::Trial::wrong, &tune::Trial::verdict), 0);
  }
}

TEST(Tune, GoesOnPastAKernelThatTheDriverRefuses) {
  MadeUpTrack track;
  track.times = [](double workgroups, tune::Look look) {
    if (workgroups < 1) throw Error(FOVEAL_ERROR_INTERNAL, "out of registers");
    return faster_with_more(workgroups, look);
  };
  const tune::Finding finding = track.search();
  EXPECT_TRUE(finding.kept);
  EXPECT_GT(std::ranges::count(finding.trials, "out of registers", &tune::Trial::reason), 0);
}

// A stored row has to give the very kernel that was measured, and the search has to start from the
// one that the planner would take.
TEST(Tune, EveryDeviceHasCandidatesThatPlanAsTheyWereMeasured) {
  for (const std::string& name : plan::profile_names()) {
    const plan::Capabilities capabilities = plan::profile_named(name);
    // Only JavaScript has WebGPU's 8x8 matrices, and it does not tune.
    if (capabilities.api == plan::Api::webgpu && capabilities.f32_matrices) continue;
    for (const plan::Role role : {plan::Role::few_rows, plan::Role::many_rows}) {
      plan::TunedKey key = decode_key;
      const core::Attend call = plan::call_like(key, 1000);
      key.kernel = plan::default_kernel(role, call, capabilities);
      tune::Candidates candidates(call, capabilities);
      const tune::Candidate start = candidates.default_of(key.kernel).value_or(tune::Candidate());
      EXPECT_TRUE(start.kernel.pipeline == plan::choose(call, capabilities).find(role)->pipeline)
          << name;
      const std::vector<tune::Candidate> neighbours = candidates.neighbours_of(start);
      EXPECT_GE(neighbours.size(), 4) << name;
      for (const auto& [setting, kernel] : neighbours) {
        const plan::Choice choice = plan::choose(call, capabilities, {{key, setting}});
        EXPECT_TRUE(choice.find(role)->pipeline == kernel.pipeline) << name << setting.tunables;
      }
    }
  }
}

std::string explained(const core::Attend& call) {
  const plan::Choice choice =
      plan::choose(call, plan::profile_named("nvidia"),
                   {{decode_key, {FOVEAL_KERNEL_DECODE_TILED, "workgroups_per_core=3"}}});
  return core::to_text(plan::explain(choice, plan::schedule(choice, call, {})));
}

bool is_tuned(const core::Attend& call) {
  return explained(call).find("(tuned, in place of decode_matrix: workgroups_per_core=3)") !=
         std::string::npos;
}

TEST(Tune, ARowDecidesOnlyItsOwnCalls) {
  const auto call = [](foveal_dtype cache, std::int64_t head_dim, std::int64_t group) {
    return plan::call_like({.cache = cache, .head_dim = head_dim, .group = group}, 1);
  };
  EXPECT_TRUE(is_tuned(call(check::f16, 128, 4)));
  EXPECT_TRUE(is_tuned(call(check::f16, 128, 3)));
  EXPECT_FALSE(is_tuned(call(check::f16, 128, 5)));
  EXPECT_FALSE(is_tuned(call(check::f16, 120, 4)));
  EXPECT_FALSE(is_tuned(call(FOVEAL_DTYPE_I8, 128, 4)));

  core::Attend forced = call(check::f16, 128, 4);
  forced.tuning = {.kernel = FOVEAL_KERNEL_DECODE_MATRIX};
  EXPECT_FALSE(is_tuned(forced));
  forced.tuning = {.tunables = "teams=2"};
  EXPECT_FALSE(is_tuned(forced));

  core::Attend invariant = call(check::f16, 128, 4);
  invariant.batch_invariant = true;
  EXPECT_FALSE(is_tuned(invariant));
}

TEST(Tune, TriesFewerRowsThanTheGroupHas) {
  const plan::TunedKey key{FOVEAL_KERNEL_DECODE_TILED, FOVEAL_DTYPE_F16, 128, 4};
  tune::Candidates candidates(plan::call_like(key, 1), plan::profile_named("phone"));
  const tune::Candidate start = candidates.default_of(key.kernel).value_or(tune::Candidate());
  EXPECT_TRUE(std::ranges::any_of(candidates.neighbours_of(start), [](const auto& neighbour) {
    return plan::overridden({}, neighbour.setting.tunables).thread_rows == 2;
  }));
}

TEST(Tune, ARowThatDoesNotFitACallGivesWayToTheTable) {
  const plan::Choice choice =
      plan::choose(plan::call_like(decode_key, 1), plan::profile_named("nvidia"),
                   {{decode_key, {decode_key.kernel, "teams=32,channel_slices=2"}}});
  EXPECT_EQ(choice.kernels.at(0).reason.find("tuned"), std::string::npos);
  EXPECT_TRUE(choice.passed_over.at(0).starts_with("decode_matrix as tuned: its 2048 threads"));
}

}  // namespace
}  // namespace foveal::tests
