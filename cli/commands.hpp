// The commands, each as its parsed arguments and a function that returns the exit status.
#pragma once

#include <cstdint>
#include <foveal/foveal.hpp>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "output.hpp"
#include "workloads/workloads.hpp"

namespace foveal::cli {

struct Common {
  bool json = false;
  std::string device;
  DeviceOptions options{};

  [[nodiscard]] DeviceOptions device_options() const {
    DeviceOptions named = options;
    named.name = device.empty() ? nullptr : device.c_str();
    return named;
  }
};

int list_devices(const Common& common);

struct RunArguments {
  std::string input;
  std::map<std::string, std::string> sources;  // By the name of the tensor.
  std::vector<std::string> ignored;            // Tensors of the input.
  std::string output;
  std::string lse;
  std::string layout = "bhsd";
  std::optional<foveal_dtype> out_dtype;
  std::optional<float> scale;
  std::optional<std::int64_t> query_offset;
  Attend options{};
};
// The tensors that `run` can read.
std::vector<std::string> input_names();
int run_files(const Common& common, const RunArguments& arguments);

struct PlanArguments {
  Workload workload;
  Variation variation;
  std::string row_offsets, columns;
  std::string svg;
  std::string profile;
  std::string tunables;
  foveal_tuning tuning{};
  bool compile = false;
};
int show_plan(const Common& common, const PlanArguments& arguments);

struct CheckArguments {
  std::vector<foveal_kernel> kernels;
  std::vector<std::string> filters, skipped;
  std::uint64_t random_cases = 20;
  std::uint64_t sweep_cases = 0;
  std::uint64_t seed = 1;
  std::pair<std::size_t, std::size_t> share{1, 1};  // The first, of so many.
};
int check_device(const Common& common, const CheckArguments& arguments);
// Runs cases from all over the list on the planner's kernels, for about so long.
Json check_sample(const Device& device, double seconds);

struct BenchArguments {
  std::vector<Workload> workloads;
  bool has_own_shape = false;
  Variation variation;
  std::vector<std::string> tunables;
  foveal_tuning tuning{};
  bool small = false;
  bool qwen_layer = false;
  bool start = false;
  bool prepares_first = false;
};
int run_benchmark(const Common& common, const BenchArguments& arguments);
// A row for each workload and tuning.
Json time_workloads(const Device& device, const BenchArguments& arguments);
int run_layer_benchmark(const Common& common, const Device& device, bool is_small);
int time_start(const Common& common, const BenchArguments& arguments);

struct ReportArguments {
  int check_seconds = 120;
  std::vector<Workload> workloads;
};
int write_report(const Common& common, const ReportArguments& arguments);

struct TuneArguments {
  std::vector<std::int64_t> head_dims{64, 128};
  std::vector<foveal_dtype> dtypes;
  std::vector<std::uint32_t> groups{1, 4, 8};
  std::string family;  // Empty for both.
  int steps = 3;
};
int tune_device(const Common& common, const TuneArguments& arguments);

}  // namespace foveal::cli
