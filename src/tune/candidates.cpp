#include "tune/candidates.hpp"

#include <algorithm>
#include <utility>

namespace foveal::tune {
namespace {

using plan::Tunables;

bool runs_alike(const plan::Kernel& one, const plan::Kernel& other) {
  return one.pipeline == other.pipeline && one.resident_workgroups == other.resident_workgroups &&
         one.min_split_keys == other.min_split_keys;
}

// Their compilers take minutes over long straight code.
bool chokes_on_unrolling(const plan::Capabilities& capabilities) {
  return capabilities.vendor == plan::Vendor::software ||
         capabilities.driver == plan::Driver::direct3d;
}

bool is_within_bounds(const Tunables& tunables) {
  return std::ranges::all_of(plan::all_knobs(), [&](const plan::Knob& knob) {
    return tunables.*knob.member <= knob.most;
  });
}

}  // namespace

Candidates::Candidates(core::Attend call, const plan::Capabilities& capabilities)
    : call_(std::move(call)), capabilities_(capabilities) {}

std::optional<Candidate> Candidates::if_new(foveal_kernel kernel, const Tunables& tunables) {
  if (!is_within_bounds(tunables)) return {};
  plan::Setting setting{kernel, to_text(tunables)};
  const std::optional<plan::Kernel> made = plan::fit_exactly(setting, call_, capabilities_).kernel;
  if (!made) return {};
  for (const plan::Kernel& earlier : given_) {
    if (runs_alike(earlier, *made)) return {};
  }
  return Candidate{std::move(setting), given_.emplace_back(*made)};
}

std::optional<Candidate> Candidates::default_of(foveal_kernel kernel) {
  const plan::Fit fit = plan::fit(variant_of(kernel, capabilities_.api), call_, capabilities_);
  return fit.kernel ? if_new(kernel, fit.tunables) : std::nullopt;
}

std::vector<Candidate> Candidates::rivals_of(const Candidate& candidate) {
  std::vector<Candidate> rivals;
  for (const plan::Variant& variant : variants(capabilities_.api)) {
    if (variant.role != candidate.kernel.role) continue;
    if (auto rival = default_of(variant.kernel)) rivals.push_back(std::move(*rival));
  }
  return rivals;
}

std::vector<Candidate> Candidates::neighbours_of(const Candidate& candidate) {
  const Tunables centre = plan::overridden({}, candidate.setting.tunables);
  std::vector<Candidate> neighbours;
  const auto add = [&](const Tunables& tunables) {
    if (auto made = if_new(candidate.setting.kernel, tunables))
      neighbours.push_back(std::move(*made));
  };
  for (const plan::Knob& knob : plan::all_knobs()) {
    const auto member = knob.member;
    if (member == &Tunables::unrolled_vectors && chokes_on_unrolling(capabilities_)) continue;
    for (const std::uint32_t value : {centre.*member / 2, centre.*member * 2}) {
      if (value == 0) continue;
      Tunables changed = centre;
      changed.*member = value;
      add(changed);
      if (member != &Tunables::teams && member != &Tunables::workgroup_threads) continue;
      // Another size of workgroup often pays only if a core keeps as many threads.
      changed.workgroups_per_core =
          std::max(centre.workgroups_per_core * centre.*member / value, 1U);
      add(changed);
    }
  }
  return neighbours;
}

}  // namespace foveal::tune
