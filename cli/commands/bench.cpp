#include <algorithm>

#include "commands.hpp"
#include "workloads/bench_data.hpp"
#include "workloads/timer.hpp"

namespace foveal::cli {
namespace {

Json to_json(const LocalStrided& blocks) {
  if (blocks.block_size == 0) return nullptr;
  return {{"block_size", blocks.block_size},
          {"local_blocks", blocks.local_blocks},
          {"stride", blocks.stride},
          {"layouts", std::max<std::int64_t>(blocks.layouts, 1)}};
}

Json to_json(const Workload& workload) {
  return {{"name", workload.name},
          {"batch", workload.batch},
          {"q_heads", workload.q_heads},
          {"kv_heads", workload.kv_heads},
          {"q_length", workload.q_length},
          {"kv_length", workload.kv_length},
          {"head_dim", workload.head_dim},
          {"value_dim", workload.value_channels()},
          {"values_in_keys", workload.has_values_in_keys},
          {"causal", workload.causal},
          {"window", workload.window},
          {"dtype", workload.key_format().name},
          {"value_dtype", workload.value_format().name},
          {"page_size", workload.page_size},
          {"capacity", workload.capacity},
          {"dense_mask", workload.has_mask()},
          {"ggml_tensors", workload.has_ggml_tensors},
          {"scattered_run", workload.scattered_run},
          {"blocks", to_json(workload.blocks)},
          {"picked_blocks", workload.picked_blocks}};
}

// Tunings are compared on one kind of data, which halves the time of a sweep.
Json measure(const Workload& workload, BenchData& data, Timer& timer, bool with_wide_scores) {
  Json row = to_json(workload);
  data.draw_queries(1);
  const double microseconds = timer.median_microseconds();
  double error = data.worst_error();
  row["kernels"] = timer.kernels();
  row["microseconds"] = microseconds;
  if (with_wide_scores && !workload.rounds_cache) {
    data.draw_queries(BenchData::wide_deviation);
    row["wide_scores_microseconds"] = timer.median_microseconds();
    error = std::max(error, data.worst_error());
  }
  const auto channels = static_cast<double>(workload.head_dim + workload.value_channels());
  row.update({{"error", std::min(error, 1e30)},  // JSON has no infinity.
              {"tolerance", data.tolerance()},
              {"passed", error <= data.tolerance()},
              {"tflops", 2 * channels * data.visible_pairs() / microseconds / 1e6},
              {"gigabytes_per_second", data.traffic_bytes() / microseconds / 1e3},
              {"scratch_bytes", timer.scratch_bytes()}});
  return row;
}

void print_table(const Json& rows) {
  print("{:<16}{:>12}{:>10}{:>8}{:>10}  {}\n", "workload", "time (us)", "TFLOP/s", "GB/s", "error",
        "kernels");
  for (const Json& row : rows) {
    const auto number = [&](const char* key) { return row[key].get<double>(); };
    print("{:<16}{:>12.1f}{:>10.3g}{:>8.0f}{:>10.1e}  {} {}{}\n", row["name"].get<std::string>(),
          number("microseconds"), number("tflops"), number("gigabytes_per_second"), number("error"),
          row["kernels"].get<std::string>(), row.value("tunables", ""),
          row["passed"].get<bool>() ? "" : " WRONG");
  }
}

// At full size a software driver would take hours over the standard workloads.
bool shrinks(const Device& device, const BenchArguments& arguments) {
  return arguments.small || (device.info().is_software && !arguments.has_own_shape);
}

}  // namespace

Json time_workloads(const Device& device, const BenchArguments& arguments) {
  const bool is_small = shrinks(device, arguments);
  const Method& method = method_for(device, is_small);
  const std::vector<Workload>& workloads =
      arguments.workloads.empty() ? standard_workloads() : arguments.workloads;
  const std::vector<std::string> tunings =
      arguments.tunables.empty() ? std::vector<std::string>(1) : arguments.tunables;

  Json rows = Json::array();
  for (const Workload& listed : workloads) {
    Workload workload = varied(listed, arguments.variation);
    if (is_small) workload = shrunk(workload);
    require_runnable(workload, device);
    BenchData data(device, workload, method.rotation_bytes(workload.q_length));
    for (const std::string& tunables : tunings) {
      progress("[{}/{}] {} {}... ", rows.size() + 1, workloads.size() * tunings.size(),
               workload.name, tunables);
      const auto tuned = [&](std::size_t copy) {
        Attend call = data.call(copy);
        call.tuning = {arguments.tuning.kernel, arguments.tuning.key_splits, tunables.c_str()};
        return call;
      };
      Timer timer(device, data.cache_copies(), tuned, method);
      rows.push_back(measure(workload, data, timer, arguments.tunables.empty() && !is_small));
      if (!tunables.empty()) rows.back()["tunables"] = tunables;
      progress("{:.1f} us\n", rows.back()["microseconds"].get<double>());
    }
  }
  return rows;
}

int run_benchmark(const Common& common, const BenchArguments& arguments) {
  const Device device(common.device_options());
  progress("{}\n", to_text(device.info()));
  const bool is_small = shrinks(device, arguments);
  if (is_small) progress("The shapes are shrunk, so the times say little.\n");
  if (arguments.qwen_layer) return run_layer_benchmark(common, device, is_small);
  const Json rows = time_workloads(device, arguments);
  if (common.json) {
    print_json({{"device", to_json(device.info())}, {"small", is_small}, {"workloads", rows}});
  } else {
    print_table(rows);
  }
  return std::ranges::all_of(rows, [](const Json& row) { return row["passed"].get<bool>(); }) ? 0
                                                                                              : 1;
}

}  // namespace foveal::cli
