// The command line's grammar. The exit status is 0, 1 for a failed check, or 2 for an error.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <functional>

#include "commands.hpp"
#include "plan/variants.hpp"

namespace foveal::cli {
namespace {

constexpr int error_status = 2;

template <class Value>
using Names = std::map<std::string, Value>;

// Takes only the names, where CLI11's own transformers would take the numbers behind them too.
template <class Value>
CLI::Option* add_choice(CLI::App& app, const std::string& flag, const Names<Value>& names,
                        const std::function<void(const Value&)>& take, const std::string& help) {
  const auto take_all = [names, take](const std::vector<std::string>& words) {
    for (const std::string& word : words) take(names.at(word));
  };
  return app.add_option_function<std::vector<std::string>>(flag, take_all, help)
      ->check(CLI::IsMember(names))
      ->allow_extra_args(false);
}

template <class Value>
std::function<void(const Value&)> into(auto& destination) {
  return [&destination](const Value& value) { destination = value; };
}

template <class Value>
std::function<void(const Value&)> onto(std::vector<Value>& list) {
  return [&list](const Value& value) { list.push_back(value); };
}

Names<foveal_dtype> float_names() {
  return {{"f32", FOVEAL_DTYPE_F32}, {"f16", FOVEAL_DTYPE_F16}, {"bf16", FOVEAL_DTYPE_BF16}};
}

Names<foveal_dtype> cache_names() {
  Names<foveal_dtype> names = float_names();
  names["i8"] = FOVEAL_DTYPE_I8;
  return names;
}

Names<foveal_kernel> kernel_names() {
  Names<foveal_kernel> names{{plan::name_of(FOVEAL_KERNEL_AUTO), FOVEAL_KERNEL_AUTO}};
  for (const foveal_kernel kernel : plan::all_kernels()) names[plan::name_of(kernel)] = kernel;
  return names;
}

Names<Workload> workload_names() {
  Names<Workload> names;
  for (const Workload& workload : standard_workloads()) names[workload.name] = workload;
  return names;
}

void add_common(CLI::App& command, Common& common) {
  command.add_flag("--json", common.json, "Print the result as JSON");
  command.add_option("--device", common.device, "Such as vulkan:1 or cpu; the best one by default");
  command.add_option("--cpu-threads", common.options.cpu_threads,
                     "One for each processor by default");
  command.add_flag("--validate", common.options.validate, "Run under the validation layer");
  CLI::App& lower = *command.add_option_group("Act as a smaller GPU");
  add_choice<foveal_feature>(
      lower, "--without",
      {{"matrices", FOVEAL_FEATURE_MATRICES},
       {"lane-layout", FOVEAL_FEATURE_LANE_LAYOUT},
       {"higher-limits", FOVEAL_FEATURE_HIGHER_LIMITS}},
      [&common](const foveal_feature& feature) {
        common.options.without |= static_cast<std::uint32_t>(feature);
      },
      "A feature to leave unused");
  lower.add_option("--max-shared-bytes", common.options.max_shared_bytes);
  lower.add_option("--max-workgroup-threads", common.options.max_workgroup_threads);
}

void add_forcing(CLI::App& command, foveal_tuning& tuning) {
  add_choice(command, "--kernel", kernel_names(), into<foveal_kernel>(tuning.kernel),
             "Force a kernel");
  command.add_option("--key-splits", tuning.key_splits, "Force the number of splits");
}

CLI::App* add_shape(CLI::App& command, Workload& workload, Variation& variation) {
  CLI::App* shape = command.add_option_group("A shape of your own");
  shape->add_option("--batch", workload.batch)->capture_default_str();
  shape->add_option("--q-heads", workload.q_heads)->capture_default_str();
  shape->add_option("--kv-heads", workload.kv_heads)->capture_default_str();
  shape->add_option("--q-length", workload.q_length)->capture_default_str();
  shape->add_option("--kv-length", workload.kv_length)->capture_default_str();
  shape->add_option("--head-dim", workload.head_dim)->capture_default_str();
  shape->add_option("--value-dim", workload.value_dim, "The head size of V, if it differs");
  shape->add_flag("--causal", workload.causal);
  shape->add_option("--window", workload.window);
  CLI::Option* block_size =
      shape->add_option("--block-size", workload.blocks.block_size, "Use a block layout")
          ->check(CLI::IsMember({16, 32, 64, 128}));
  shape
      ->add_option("--local-blocks", workload.blocks.local_blocks,
                   "The last blocks that a row keeps")
      ->needs(block_size);
  shape->add_option("--stride", workload.blocks.stride, "Of the other blocks that it keeps")
      ->needs(block_size);
  shape->add_option("--layouts", workload.blocks.layouts, "Heads take turns at this many")
      ->needs(block_size);
  shape
      ->add_option("--picked-blocks", workload.picked_blocks,
                   "Give each query an index list, of so many random blocks of 4")
      ->check(CLI::Range(std::int64_t{1}, core::max_length / picked_block_tokens))
      ->excludes(block_size);
  for (CLI::Option* option : shape->get_options())
    option->excludes(command.get_option("--workload"));
  add_choice(command, "--dtype", cache_names(), into<foveal_dtype>(variation.dtype),
             "Of all tensors; i8 is the cache's alone");
  const CLI::Range lengths(std::int64_t{1}, core::max_length);
  command.add_option("--page-size", variation.page_size, "Keep the cache in shuffled pages")
      ->check(lengths);
  command
      .add_option("--capacity", variation.capacity,
                  "Record for this many keys, with the real length on the device")
      ->check(lengths);
  command
      .add_flag("--dense-mask", variation.has_dense_mask,
                "Give causality and the window as a boolean mask")
      ->excludes("--page-size", "--capacity");
  return shape;
}

void add_run(CLI::App& command, RunArguments& arguments) {
  command.add_option("input", arguments.input,
                     "A safetensors file, whose tensors are found by the names below");
  command
      .add_option("-o,--output", arguments.output,
                  "A .npy file, or a .safetensors file for out and lse")
      ->required();
  command.add_option("--lse", arguments.lse, "A .npy file for the log-sum-exp");
  command.add_option("--layout", arguments.layout, "The axes of q, k, v, the gate and the output")
      ->check(CLI::IsMember({"bhsd", "bshd"}, CLI::ignore_case))
      ->transform(CLI::detail::to_lower)
      ->capture_default_str();
  add_choice(command, "--out-dtype", float_names(), into<foveal_dtype>(arguments.out_dtype),
             "That of q by default");
  command.add_option("--scale", arguments.scale, "1 / sqrt(head size) by default");
  command.add_flag("--causal", arguments.options.causal, "Hide the keys after each query");
  command.add_option("--query-offset", arguments.query_offset,
                     "The first query's position; by default the last query is at the last key");
  command
      .add_option("--window", arguments.options.window,
                  "The keys that a query sees, its own included")
      ->check(CLI::PositiveNumber);
  command.add_option("--softcap", arguments.options.softcap, "Cap the scores with a tanh");
  command.add_option("--block-size", arguments.options.blocks.block_size,
                     "Of the layout in row_offsets and columns");
  command.add_flag("--round-cache-to-f16", arguments.options.round_cache_to_f16,
                   "Let an f32 cache use the matrix units");
  add_forcing(command, arguments.options.tuning);
  CLI::App* tensors = command.add_option_group(
      "Tensors", "Each a .npy file, or another name in the safetensors file");
  for (const std::string& name : input_names()) {
    tensors->add_option("--" + CLI::detail::find_and_replace(name, "_", "-"),
                        arguments.sources[name]);
  }
}

void add_plan(CLI::App& command, PlanArguments& arguments) {
  add_choice(command, "--workload", workload_names(), into<Workload>(arguments.workload),
             "A standard shape");
  CLI::App& shape = *add_shape(command, arguments.workload, arguments.variation);
  CLI::Option* columns = shape.add_option("--columns", arguments.columns, "A .npy file");
  columns->needs(shape
                     .add_option("--row-offsets", arguments.row_offsets,
                                 "A .npy file, for a layout of your own")
                     ->needs(columns, "--block-size")
                     ->excludes("--local-blocks", "--stride", "--layouts"));
  command.add_option("--svg", arguments.svg, "Draw the block layout in this file");
  command
      .add_option("--profile", arguments.profile, "Plan for a typical device instead of a real one")
      ->check(CLI::IsMember(plan::profile_names()))
      ->excludes(command.add_flag("--compile", arguments.compile,
                                  "Add what the driver says of the compiled kernels"));
  command.add_option("--tunables", arguments.tunables, "name=value,...");
  add_forcing(command, arguments.tuning);
}

void add_check(CLI::App& command, CheckArguments& arguments) {
  add_choice(command, "--kernel", kernel_names(), onto(arguments.kernels),
             "Only this kernel; can be repeated");
  command
      .add_option("--filter", arguments.filters,
                  "Only the cases with this in their name; can be repeated")
      ->allow_extra_args(false);
  command
      .add_option("--skip", arguments.skipped,
                  "Not the cases with this in their name; can be repeated")
      ->allow_extra_args(false);
  command.add_option("--random", arguments.random_cases, "The number of random cases")
      ->check(CLI::Range(0, 1'000'000))
      ->capture_default_str();
  command.add_option("--sweep", arguments.sweep_cases, "Run so many tiny random cases instead")
      ->check(CLI::Range(1, 1'000'000'000))
      ->excludes("--filter", "--skip", "--random");
  command.add_option("--seed", arguments.seed, "That of the first random case")
      ->capture_default_str();
  command
      .add_option("--share", arguments.share, "I/N: deal the cases out to N runs, and be the I-th")
      ->delimiter('/');
}

void add_bench(CLI::App& command, BenchArguments& arguments) {
  add_choice(command, "--workload", workload_names(), onto(arguments.workloads),
             "Only this workload; can be repeated");
  command.add_flag("--small", arguments.small, "Shrink the shapes, for a software driver");
  command.add_option("--tunables", arguments.tunables,
                     "name=value,...; each repetition is measured");
  add_forcing(command, arguments.tuning);
}

void add_tune(CLI::App& command, TuneArguments& arguments) {
  command.add_option("--head-dim", arguments.head_dims, "Head sizes")
      ->delimiter(',')
      ->check(CLI::Range(std::int64_t{1}, core::max_head_dim))
      ->capture_default_str();
  add_choice(command, "--dtype", cache_names(), onto(arguments.dtypes),
             "Of the cache; f16 by default")
      ->delimiter(',');
  command.add_option("--group", arguments.groups, "Query heads to a KV head, for decode")
      ->delimiter(',')
      ->check(CLI::Range(1, 32))
      ->capture_default_str();
  command.add_option("--family", arguments.family, "Only these kernels")
      ->check(CLI::IsMember({"prefill", "decode"}));
  command.add_option("--steps", arguments.steps, "How far to walk from the defaults")
      ->check(CLI::Range(1, 100))
      ->capture_default_str();
}

int parse_and_run(int count, char** words) {
  CLI::App app("Fast attention on any GPU.", "foveal");
  app.set_version_flag("--version", foveal_version());
  app.require_subcommand(1);
  Common common;
  const auto add_command = [&](const char* name, const char* help) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, help);
    add_common(command, common);
    return command;
  };

  RunArguments run;
  PlanArguments plan;
  CheckArguments check;
  BenchArguments bench;
  TuneArguments tune;
  Workload own_shape;
  add_command("devices", "List the devices, best first");
  add_run(add_command("run", "Run attention on tensors in files"), run);
  add_plan(add_command("plan", "Show the kernels chosen for a shape, and why"), plan);
  add_check(add_command("check", "Run every test case on every kernel of a device"), check);
  CLI::App& bench_command =
      add_command("bench", "Time the standard workloads, or a shape of your own");
  add_bench(bench_command, bench);
  CLI::App* shape_options = add_shape(bench_command, own_shape, bench.variation);
  CLI::Option* layer = bench_command.add_flag("--qwen-layer", bench.qwen_layer,
                                              "Time Qwen's sparse layer instead, step by step");
  for (const char* other : {"--workload", "--tunables", "--kernel", "--key-splits", "--dtype",
                            "--page-size", "--capacity", "--dense-mask"})
    layer->excludes(other);
  for (CLI::Option* option : shape_options->get_options()) layer->excludes(option);
  bench_command
      .add_flag("--start", bench.start, "Time opening the device and the first call instead")
      ->excludes("--qwen-layer", "--tunables", "--kernel", "--key-splits");
  add_tune(add_command("tune", "Find the fastest kernels for this GPU, and keep them"), tune);
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : error_status;
  }

  bench.has_own_shape = shape_options->count_all() != 0;
  if (bench.has_own_shape) bench.workloads = {own_shape};
  if (tune.dtypes.empty()) tune.dtypes = {FOVEAL_DTYPE_F16};
  if (app.got_subcommand("run")) return run_files(common, run);
  if (app.got_subcommand("plan")) return show_plan(common, plan);
  if (app.got_subcommand("check")) return check_device(common, check);
  if (app.got_subcommand("tune")) return tune_device(common, tune);
  if (bench.start) return time_start(common, bench);
  if (app.got_subcommand("bench")) return run_benchmark(common, bench);
  return list_devices(common);
}

}  // namespace
}  // namespace foveal::cli

int main(int count, char** words) {
  try {
    return foveal::cli::parse_and_run(count, words);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "foveal: %s\n", error.what()));
    return foveal::cli::error_status;
  }
}
