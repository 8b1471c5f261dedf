// `foveal bench --qwen-layer`
#include "check/trial.hpp"
#include "commands.hpp"
#include "workloads/layer_data.hpp"
#include "workloads/timer.hpp"

namespace foveal::cli {
namespace {

Json measure(const Device& device, std::int64_t q_length, std::int64_t kv_length,
             const Method& usual) {
  const LayerData data(device, q_length, kv_length, usual.rotation_bytes(q_length));
  Method method = usual;
  Json times;
  const auto time = [&](const char* name, auto step) {
    const auto call_on = [&](std::size_t copy) { return (data.*step)(copy); };
    times[name] = Timer(device, data.copies(), call_on, method).median_microseconds();
    // The device is busy from the first step on.
    constexpr double short_warm_up = 0.1;
    method.warm_up_seconds = std::min(method.warm_up_seconds, short_warm_up);
  };
  // The first time, this also compiles the kernels of all steps.
  time("layer", &LayerData::layer);
  time("append", &LayerData::append);
  time("index_q", &LayerData::index_queries);
  time("index_k", &LayerData::index_append);
  time("pool", &LayerData::pool);
  time("select", &LayerData::select);
  time("attend", &LayerData::attend);
  method = usual;  // The device may idle while this one's kernel is compiled.
  time("dense", &LayerData::dense);
  Json row{
      {"q_length", q_length}, {"kv_length", kv_length}, {"microseconds", times}, {"passed", true}};
  try {
    data.check_results();
  } catch (const check::Failure& failure) {
    row.update({{"passed", false}, {"failure", failure.what()}});
  }
  return row;
}

void print_layer_table(const Json& rows) {
  print("Times are in microseconds.\n{:>8}{:>8}", "queries", "keys");
  for (const auto& step : rows.front()["microseconds"].items()) print("{:>10}", step.key());
  for (const Json& row : rows) {
    print("\n{:>8}{:>8}", row["q_length"].get<int>(), row["kv_length"].get<int>());
    for (const Json& time : row["microseconds"]) print("{:>10.1f}", time.get<double>());
    if (row.contains("failure")) print("  WRONG: {}", row["failure"].get<std::string>());
  }
  print("\n");
}

}  // namespace

int run_layer_benchmark(const Common& common, const Device& device, bool is_small) {
  Shape lengths = is_small ? Shape{2400} : Shape{4096, 32768};
  // Dense attention over these would take a CPU minutes.
  if (!is_small && !is_cpu(device.info())) lengths.insert(lengths.end(), {131072, 262144});
  Json rows = Json::array();
  bool has_passed = true;
  for (const std::int64_t q_length : {is_small ? 5 : 2048, 1}) {
    for (const std::int64_t kv_length : lengths) {
      progress("{} queries, {} keys\n", q_length, kv_length);
      rows.push_back(measure(device, q_length, kv_length, method_for(device, is_small)));
      has_passed = has_passed && rows.back()["passed"].get<bool>();
    }
  }
  if (common.json) {
    print_json({{"device", to_json(device.info())}, {"small", is_small}, {"workloads", rows}});
  } else {
    print_layer_table(rows);
  }
  return has_passed ? 0 : 1;
}

}  // namespace foveal::cli
