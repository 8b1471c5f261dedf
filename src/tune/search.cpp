#include "tune/search.hpp"

#include <algorithm>
#include <cmath>
#include <foveal/foveal.hpp>
#include <utility>

#include "core/error.hpp"

namespace foveal::tune {
namespace {

constexpr double clear_speed_up = 1.03;
constexpr double same_speed = 0.98;  // Down to here, a shape is not slower.
constexpr int duels = 5;

std::vector<double> ratios(std::vector<double> before, const std::vector<double>& after) {
  for (std::size_t shape = 0; shape < before.size(); ++shape) before[shape] /= after[shape];
  return before;
}

double mean_of(const std::vector<double>& speed_ups) {
  return std::sqrt(speed_ups[0] * speed_ups[1]);
}

bool has_no_loss(const std::vector<double>& speed_ups) {
  return std::ranges::min(speed_ups) >= same_speed;
}

Trial run_trial(const Candidate& candidate, Track& track) {
  try {
    return {.setting = candidate.setting,
            .verdict = track.is_right(candidate, Look::quick) ? Trial::right : Trial::wrong,
            .microseconds = track.microseconds(candidate, Look::quick)};
  } catch (const Error& error) {
    if (error.status() != FOVEAL_ERROR_INTERNAL && error.status() != FOVEAL_ERROR_UNSUPPORTED)
      throw;
    return {.setting = candidate.setting, .verdict = Trial::refused, .reason = error.what()};
  }
}

// The best of many timings is partly luck, so it has to win again, each time that the two take
// turns. Returns the median speed-ups, or nothing.
std::vector<double> confirmed(const Candidate& challenger, const Candidate& holder, Track& track) {
  std::vector<std::vector<double>> by_shape;
  for (int duel = 0; duel < duels; ++duel) {
    const std::vector<double> before = track.microseconds(holder, Look::thorough);
    const std::vector<double> speed_ups =
        ratios(before, track.microseconds(challenger, Look::thorough));
    if (mean_of(speed_ups) < clear_speed_up) return {};
    by_shape.resize(speed_ups.size());
    for (std::size_t shape = 0; shape < speed_ups.size(); ++shape)
      by_shape[shape].push_back(speed_ups[shape]);
  }
  std::vector<double> medians;
  for (std::vector<double>& speed_ups : by_shape) {
    std::ranges::sort(speed_ups);
    medians.push_back(speed_ups[duels / 2]);
  }
  return has_no_loss(medians) ? medians : std::vector<double>();
}

struct Contender {
  Candidate candidate;
  std::size_t trial;
  double speed_up;
};

// Those that seem clearly faster than the default, best first.
std::vector<Contender> walk(const Candidate& start, Candidates& candidates, Track& track,
                            int most_steps, std::vector<Trial>& trials) {
  std::vector<Contender> contenders;
  std::vector<Candidate> next = candidates.rivals_of(start);
  Contender best{start, 0, 1};
  for (int step = 0; step < most_steps; ++step) {
    for (Candidate& neighbour : candidates.neighbours_of(best.candidate))
      next.push_back(std::move(neighbour));
    track.compile(next);
    const double earlier_best = best.speed_up;
    for (Candidate& candidate : std::exchange(next, {})) {
      const Trial& trial = trials.emplace_back(run_trial(candidate, track));
      if (trial.verdict != Trial::right) continue;
      const std::vector<double> speed_ups = ratios(trials.front().microseconds, trial.microseconds);
      const Contender contender{std::move(candidate), trials.size() - 1, mean_of(speed_ups)};
      if (contender.speed_up > best.speed_up) best = contender;
      if (contender.speed_up >= clear_speed_up && has_no_loss(speed_ups))
        contenders.push_back(contender);
    }
    if (best.speed_up * same_speed <= earlier_best) break;
  }
  std::ranges::sort(contenders, std::ranges::greater(), &Contender::speed_up);
  return contenders;
}

}  // namespace

Finding search(const plan::TunedKey& key, const plan::Capabilities& capabilities, Track& track,
               int most_steps) {
  Candidates candidates(plan::call_like(key, 1), capabilities);
  const std::optional<Candidate> start = candidates.default_of(key.kernel);
  if (!start) core::fail(FOVEAL_ERROR_UNSUPPORTED, "{} cannot run", to_text(key));
  Finding finding{.trials = {run_trial(*start, track)}};
  if (finding.trials.front().verdict != Trial::right) return finding;

  const std::vector<Contender> contenders =
      walk(*start, candidates, track, most_steps, finding.trials);
  constexpr std::size_t most_finalists = 3;
  for (const Contender& finalist :
       std::span(contenders).first(std::min(contenders.size(), most_finalists))) {
    std::vector<double> speed_ups = confirmed(finalist.candidate, *start, track);
    if (speed_ups.empty()) continue;
    if (track.is_right(finalist.candidate, Look::thorough)) {
      finding.kept = finalist.candidate.setting;
      finding.speed_ups = std::move(speed_ups);
      break;
    }
    finding.trials[finalist.trial].verdict = Trial::wrong;
  }
  return finding;
}

}  // namespace foveal::tune
