#include <algorithm>
#include <array>
#include <chrono>
#include <limits>

#include "check/cases.hpp"
#include "check/crashes.hpp"
#include "check/runner.hpp"
#include "commands.hpp"
#include "core/error.hpp"
#include "output.hpp"
#include "plan/kernels/variants.hpp"

namespace foveal::cli {
namespace {

using check::Outcome;

constexpr std::array verdict_names{"passed", "failed", "skipped"};

struct KernelTally {
  bool has_run = false;
  bool has_attended = false;
  bool has_skipped = false;

  // The indexer's cases take a scoring kernel of the same kind, which may fit where it does not.
  [[nodiscard]] bool is_proven() const { return has_attended || (has_run && !has_skipped); }
};

struct Tally {
  std::array<std::int64_t, verdict_names.size()> counts{};
  std::map<std::string, std::int64_t> skip_reasons;
  std::map<foveal_kernel, KernelTally> by_kernel;
  Json results = Json::array();

  void count(foveal_kernel kernel, const Outcome& outcome) {
    ++counts[outcome.verdict];
    const bool is_skipped = outcome.verdict == Outcome::skipped;
    if (is_skipped) ++skip_reasons[outcome.reason];
    KernelTally& own = by_kernel[kernel];
    own.has_run |= !is_skipped;
    own.has_attended |= outcome.has_attended || outcome.verdict == Outcome::failed;
    own.has_skipped |= is_skipped && kernel != FOVEAL_KERNEL_AUTO;
  }
  [[nodiscard]] std::string totals() const {
    const auto [passed, failed, skipped] = counts;
    return core::format("{} passed, {} failed, {} skipped", passed, failed, skipped);
  }
  [[nodiscard]] Json to_json(const Device& device) const {
    const auto [passed, failed, skipped] = counts;
    return {{"device", cli::to_json(device.info())},
            {"passed", passed},
            {"failed", failed},
            {"skipped", skipped},
            {"results", results}};
  }
  void list(const check::Case& ran, const std::string& kernel, const Outcome& outcome) {
    results.push_back({{"case", ran.name},
                       {"kernel", kernel},
                       {"verdict", verdict_names[outcome.verdict]},
                       {"reason", outcome.reason},
                       {"share_of_tolerance", outcome.error}});
  }
};

// The CPU's kernels have the names of Vulkan's.
std::vector<foveal_kernel> every_kernel(const DeviceInfo& device) {
  const bool is_webgpu = std::string_view(std::data(device.name)).starts_with("webgpu");
  std::vector<foveal_kernel> kernels{FOVEAL_KERNEL_AUTO};
  for (const auto& variant : plan::variants(is_webgpu ? plan::Api::webgpu : plan::Api::vulkan))
    kernels.push_back(variant.kernel);
  return kernels;
}

void keep_share(std::size_t share, std::size_t shares, std::vector<check::Case>& cases) {
  core::require(share >= 1 && share <= std::min(shares, cases.size()),
                "--share is {}/{}, but must be from 1/{} on, and get one of the {} cases", share,
                shares, shares, cases.size());
  std::vector<check::Case> kept;
  for (std::size_t index = 0; index < cases.size(); ++index) {
    if (index % shares == share - 1) kept.push_back(std::move(cases[index]));
  }
  cases = std::move(kept);
}

std::vector<check::Case> listed_cases(const CheckArguments& arguments) {
  std::vector<check::Case> cases = check::all_cases(arguments.random_cases, arguments.seed);
  std::erase_if(cases, [&](const check::Case& one) {
    const auto matches = [&](const std::string& filter) {
      return one.name.find(filter) != std::string::npos;
    };
    return std::ranges::any_of(arguments.skipped, matches) ||
           (!arguments.filters.empty() && std::ranges::none_of(arguments.filters, matches));
  });
  core::require(!cases.empty(), "no case has {:?} in its name, or all are skipped",
                core::join(arguments.filters, " or "));
  const std::vector<foveal_kernel>& kernels = arguments.kernels;
  if (!kernels.empty() && std::ranges::count(kernels, FOVEAL_KERNEL_AUTO) == 0) {
    std::erase_if(cases, [](const check::Case& one) { return !one.depends_on_kernel; });
    core::require(!cases.empty(),
                  "none of those cases runs an attention kernel; add --kernel auto");
  }
  keep_share(arguments.share.first, arguments.share.second, cases);
  return cases;
}

Tally run_list(const std::vector<check::Case>& cases, const std::vector<foveal_kernel>& kernels,
               const Device& device, double seconds = std::numeric_limits<double>::infinity()) {
  check::Arena arena(device);
  Tally tally;
  for (std::size_t index = 0; index < cases.size() && seconds > 0; ++index) {
    const check::Case& current = cases[index];
    progress("[{:>3}/{}] {:<40}", index + 1, cases.size(), current.name);
    std::string failures;
    double worst = 0;
    const auto start = std::chrono::steady_clock::now();
    for (const foveal_kernel kernel : kernels) {
      if (!current.depends_on_kernel && kernel != FOVEAL_KERNEL_AUTO) continue;
      const Outcome outcome = check::run_case(current, device, arena, kernel);
      tally.count(kernel, outcome);
      tally.list(current, plan::name_of(kernel), outcome);
      progress("{}", ".F-"[outcome.verdict]);
      worst = std::max(worst, outcome.error);
      if (outcome.verdict == Outcome::failed)
        failures += core::format("    FAILED on {}: {}\n", plan::name_of(kernel), outcome.reason);
    }
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    progress("  {:.0f}% of the tolerance, {:.1f} s\n{}", 100 * worst, taken.count(), failures);
    seconds -= taken.count();
  }
  return tally;
}

// Cases are made as they are run, and only the first failures are kept. A share is of the
// signatures, so that no two runs compile the same kernels.
Tally run_sweep(const CheckArguments& arguments, const std::vector<foveal_kernel>& kernels,
                const Device& device) {
  constexpr std::size_t most_listed = 20;
  const auto [share, shares] = arguments.share;
  core::require(share >= 1 && share <= shares, "--share is {}/{}, but must be from 1/{} on", share,
                shares, shares);
  check::Arena arena(device);
  Tally tally;
  double worst = 0;
  for (std::uint64_t index = 0; index < arguments.sweep_cases; ++index) {
    const std::uint64_t seed = arguments.seed + index;
    if (seed / check::seeds_per_signature % shares != share - 1) continue;
    const check::Case current = check::sweep_case(seed);
    for (const foveal_kernel kernel : kernels) {
      const Outcome outcome = check::run_case(current, device, arena, kernel);
      tally.count(kernel, outcome);
      worst = std::max(worst, outcome.error);
      if (outcome.verdict != Outcome::failed || tally.results.size() == most_listed) continue;
      tally.list(current, plan::name_of(kernel), outcome);
      progress("{} FAILED on {}: {}\n", current.name, plan::name_of(kernel), outcome.reason);
    }
    if ((seed + 1) % check::seeds_per_signature == 0)
      progress("up to {}: {}; {:.0f}% of the tolerance\n", current.name, tally.totals(),
               100 * worst);
  }
  return tally;
}

}  // namespace

Json check_sample(const Device& device, double seconds) {
  // However soon the time is up, the cases so far are spread over the list.
  constexpr std::size_t rounds = 23;
  std::vector<check::Case> listed = listed_cases({});
  std::vector<check::Case> cases;
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t index = round; index < listed.size(); index += rounds)
      cases.push_back(std::move(listed[index]));
  }
  check::report_crashes();
  Json result = run_list(cases, {FOVEAL_KERNEL_AUTO}, device, seconds).to_json(device);
  result["cases"] = cases.size();
  return result;
}

int check_device(const Common& common, const CheckArguments& arguments) {
  const bool sweeps = arguments.sweep_cases != 0;
  const std::vector<check::Case> cases =
      sweeps ? std::vector<check::Case>{} : listed_cases(arguments);
  check::report_crashes();
  const Device device(common.device_options());
  const std::vector<foveal_kernel> kernels =
      arguments.kernels.empty() ? every_kernel(device.info()) : arguments.kernels;
  progress("{}\n", to_text(device.info()));
  if (!sweeps) progress("A mark for each kernel: . passed, F failed, - skipped\n");
  Tally tally = sweeps ? run_sweep(arguments, kernels, device) : run_list(cases, kernels, device);

  for (const foveal_kernel kernel : arguments.kernels) {
    if (tally.by_kernel[kernel].is_proven()) continue;
    const Outcome outcome{Outcome::failed, "it was asked for, but ran no case"};
    tally.count(kernel, outcome);
    tally.list({}, plan::name_of(kernel), outcome);
    progress("FAILED on {}: {}\n", plan::name_of(kernel), outcome.reason);
  }

  const auto [passed, failed, skipped] = tally.counts;
  if (common.json) {
    print_json(tally.to_json(device));
  } else {
    for (const auto& [reason, count] : tally.skip_reasons)
      print("{:>4} skipped, as {}\n", count, reason);
    print("{}\n", tally.totals());
  }
  return failed == 0 && passed > 0 ? 0 : 1;
}

}  // namespace foveal::cli
