#include "commands/tune_track.hpp"

#include <atomic>
#include <future>
#include <utility>

#include "cpu/machine.hpp"
#include "plan/attention/stages.hpp"

namespace foveal::cli {
namespace {

// Brief, as what wins is measured again.
constexpr Method tuning_method{0.015, 0.002, 5, 200'000'000};

// The lengths are not round, so that no size of tile is favoured.
std::vector<Workload> shapes_for(const plan::TunedKey& key,
                                 const plan::Capabilities& capabilities) {
  const auto shape = [&](std::int64_t batch, std::int64_t q_length, std::int64_t kv_length) {
    constexpr std::int64_t cache_heads = 8;
    return Workload{.batch = batch,
                    .q_heads = cache_heads * plan::call_like(key, 1).group_size(),
                    .kv_heads = cache_heads,
                    .q_length = q_length,
                    .kv_length = kv_length,
                    .head_dim = key.head_dim,
                    .causal = true,
                    .dtype = key.cache};
  };
  const plan::Variant& variant = variant_of(key.kernel, capabilities.api);
  if (variant.role == plan::Role::many_rows) return {shape(1, 700, 700), shape(1, 4000, 4000)};
  // A smaller tile hands a step of several tokens over to prefill sooner.
  const core::Attend call = plan::call_like(key, 1);
  const std::optional<plan::Kernel> kernel = plan::fit(variant, call, capabilities).kernel;
  const std::int64_t most_tokens = kernel ? plan::short_sequence_tokens(call, *kernel) : 0;
  return {shape(1, 1, 1000), shape(2, 1, 16000),
          shape(1, std::max<std::int64_t>(most_tokens, 1), 4000)};
}

}  // namespace

DeviceTrack::DeviceTrack(Device device, const plan::Capabilities& capabilities,
                         const plan::TunedKey& key, bool is_small)
    : device_(std::move(device)),
      method_(is_small ? small_method : tuning_method),
      prefill_kernel_(
          plan::default_kernel(plan::Role::many_rows, plan::call_like(key, 1), capabilities)) {
  for (const Workload& listed : shapes_for(key, capabilities)) {
    Workload workload = is_small ? shrunk(listed) : listed;
    if (listed.q_length != listed.kv_length) workload.q_length = listed.q_length;
    signatures_.push_back(validated(signature_of(workload)));
    shapes_.emplace_back(device_, workload, method_.rotation_bytes(workload.q_length))
        .draw_queries(1);
  }
}

std::size_t DeviceTrack::shape_count(tune::Look look) const {
  return look == tune::Look::quick ? 2 : shapes_.size();
}

Attend DeviceTrack::call_on(std::size_t shape, std::size_t copy,
                            const tune::Candidate& candidate) const {
  Attend call = shapes_[shape].call(copy);
  const core::Attend& signature = signatures_[shape];
  call.tuning = {candidate.setting.kernel, 0, candidate.setting.tunables.c_str()};
  // What the planner would do if the candidate were kept.
  if (candidate.kernel.role == plan::Role::few_rows &&
      signature.batch.tokens > plan::short_sequence_tokens(signature, candidate.kernel))
    call.tuning = {prefill_kernel_};
  return call;
}

void DeviceTrack::compile(std::span<const tune::Candidate> candidates) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t index = next++; index < candidates.size(); index = next++) {
      try {
        static_cast<void>(device_.prepare(call_on(0, 0, candidates[index])));
      } catch (const Error&) {
        continue;  // It fails again when it is timed, and is reported then.
      }
    }
  };
  constexpr std::size_t most_threads = 8;
  std::vector<std::future<void>> workers(std::min(cpu::usable_processors(), most_threads));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();
}

std::vector<double> DeviceTrack::microseconds(const tune::Candidate& candidate, tune::Look look) {
  std::vector<double> times(shape_count(look));
  for (std::size_t shape = 0; shape < times.size(); ++shape) {
    const auto call = [&](std::size_t copy) { return call_on(shape, copy, candidate); };
    times[shape] =
        Timer(device_, shapes_[shape].cache_copies(), call, method_).median_microseconds();
  }
  return times;
}

bool DeviceTrack::is_right(const tune::Candidate& candidate, tune::Look look) {
  const bool is_quick = look == tune::Look::quick;
  const std::int64_t products = BenchData::affordable_products / (is_quick ? 8 : 1);
  for (std::size_t shape = 0; shape < shape_count(look); ++shape) {
    BenchData& data = shapes_[shape];
    const auto passes = [&] {
      data.spoil_output();
      device_.run(call_on(shape, 0, candidate));
      return data.worst_error(products) <= data.tolerance();
    };
    if (!passes()) return false;
    if (is_quick) continue;
    data.draw_queries(BenchData::wide_deviation);
    const bool passes_wide_scores = passes();
    data.draw_queries(1);
    if (!passes_wide_scores) return false;
  }
  return true;
}

}  // namespace foveal::cli
