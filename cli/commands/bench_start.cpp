// What a new process waits for before its first result, and for each later one.
#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "commands.hpp"
#include "output.hpp"
#include "workloads/bench_data.hpp"
#include "workloads/timer.hpp"

namespace foveal::cli {

int time_start(const Common& common, const BenchArguments& arguments) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point since = Clock::now();
  const auto lap = [&since] {
    const Clock::time_point earlier = std::exchange(since, Clock::now());
    return std::chrono::duration<double, std::milli>(since - earlier).count();
  };
  const Device device(common.device_options());
  const double open = lap();

  core::require(arguments.workloads.size() <= 1, "a process starts once, so name one workload");
  const Workload workload = varied(
      arguments.workloads.empty() ? Workload() : arguments.workloads.front(), arguments.variation);
  require_runnable(workload, device);
  BenchData data(device, arguments.small ? shrunk(workload) : workload, 0);
  data.draw_queries(1);
  lap();
  // It also compiles the kernels of all smaller shapes, which a first call by itself does not.
  std::optional<Prepared> prepared;
  if (arguments.prepares_first) prepared = device.prepare(data.call(0));
  const double prepare = lap();
  device.run(data.call(0));
  const double first_call = lap();
  device.run(data.call(0));
  const double second_call = lap();

  // Replaying a finished recording bounds a call that waits. The two alternate, to see one machine.
  if (!prepared) prepared = device.prepare(data.call(0));
  const Buffer scratch = device.create_buffer(prepared->scratch_bytes());
  Recording recording = device.create_recording();
  recording.record(prepared->bind(data.call(0), scratch));
  std::vector<double> calls;
  std::vector<double> replays;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(500);
  while (calls.empty() || Clock::now() < end) {
    lap();
    recording.run();
    replays.push_back(lap());
    device.run(data.call(0));
    calls.push_back(lap());
  }
  const double later_call = median(calls);
  const double replay = median(replays);

  const bool passed = data.worst_error() <= data.tolerance();
  if (common.json) {
    print_json({{"device", to_json(device.info())},
                {"open_milliseconds", open},
                {"prepare_milliseconds", arguments.prepares_first ? Json(prepare) : Json()},
                {"first_call_milliseconds", first_call},
                {"second_call_milliseconds", second_call},
                {"later_call_milliseconds", later_call},
                {"replay_milliseconds", replay},
                {"passed", passed}});
  } else {
    print(
        "{}\nopen {:.1f} ms, {}first call {:.1f} ms, second call {:.1f} ms, later calls {:.3f} ms, "
        "replays {:.3f} ms{}\n",
        to_text(device.info()), open,
        arguments.prepares_first ? core::format("prepare {:.1f} ms, ", prepare) : "", first_call,
        second_call, later_call, replay, passed ? "" : " WRONG");
  }
  return passed ? 0 : 1;
}

}  // namespace foveal::cli
