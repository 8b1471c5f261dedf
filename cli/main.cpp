// The command line's grammar. The exit status is 0, 1 for a failed check, or 2 for an error.
#include <clocale>
#include <cmath>
#include <cstdio>
#include <sstream>

#include "commands.hpp"
#include "options.hpp"
#include "output.hpp"
#include "plan/kernels/variants.hpp"

namespace foveal::cli {
namespace {

constexpr int error_status = 2;

Names<foveal_dtype> float_names() {
  return {{"f32", FOVEAL_DTYPE_F32}, {"f16", FOVEAL_DTYPE_F16}, {"bf16", FOVEAL_DTYPE_BF16}};
}

Names<foveal_dtype> cache_names() {
  Names<foveal_dtype> names;
  for (const core::CacheFormat& format : core::cache_formats())
    names[core::name_of(format.dtype)] = format.dtype;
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
  add_text(command, "--device", common.device, "Such as vulkan:1 or cpu; the best one by default");
  add_whole(command, "--cpu-threads", common.options.cpu_threads,
            "One for each processor by default", 0, core::max_cpu_threads);
  command.add_flag("--validate", common.options.validate, "Run under the validation layer");
  command.add_flag_callback(
      "--no-slices", [&common] { common.options.slice_seconds = INFINITY; },
      "Submit a call whole, however long it takes");
  CLI::App& lower = *command.add_option_group("Act as a smaller GPU");
  add_choices<foveal_feature>(
      lower, "--without",
      {{"matrices", FOVEAL_FEATURE_MATRICES},
       {"subgroups", FOVEAL_FEATURE_SUBGROUPS},
       {"lane-layout", FOVEAL_FEATURE_LANE_LAYOUT},
       {"higher-limits", FOVEAL_FEATURE_HIGHER_LIMITS}},
      [&common](const foveal_feature& feature) {
        common.options.without |= static_cast<std::uint32_t>(feature);
      },
      "A feature to leave unused");
  add_whole(lower, "--max-shared-bytes", common.options.max_shared_bytes);
  add_whole(lower, "--max-workgroup-threads", common.options.max_workgroup_threads);
}

void add_forcing(CLI::App& command, foveal_tuning& tuning) {
  add_choice(command, "--kernel", kernel_names(), tuning.kernel, "Force a kernel");
  add_whole(command, "--key-splits", tuning.key_splits, "Force the number of splits", 0,
            core::max_key_splits);
}

CLI::Option* add_block_size(CLI::App& command, std::uint32_t& size, const std::string& help) {
  const auto take = [&size](const std::string& word) {
    const auto given = parse_whole<std::int64_t>(word, 16, 128);
    core::check_block_size(core::format("{:?}", word).c_str(), given);
    size = static_cast<std::uint32_t>(given);
  };
  return add_parsed(command, "--block-size", help, take)->type_name("INT:{16,32,64,128}");
}

void add_two_sided_window(CLI::App& command, foveal_two_sided_window& window,
                          CLI::Option* one_sided) {
  const auto add_side = [&](const char* flag, const char* help, std::int64_t& side) {
    const auto take = [&window, &side](const std::string& word) {
      if (!window.enabled) window = {true, -1, -1};
      side = parse_whole<std::int64_t>(word, -1, core::max_length);
    };
    add_parsed(command, flag, help, take)->type_name("INT")->excludes(one_sided);
  };
  add_side("--window-left", "The keys before its own that a query sees; -1 is all", window.left);
  add_side("--window-right", "The keys after its own that a query sees; -1 is all", window.right);
}

// Other ways to give the same attention.
void add_forms(CLI::App& command, Variation& variation) {
  std::vector<CLI::Option*> earlier{command.get_option("--page-size"),
                                    command.get_option("--capacity")};
  const auto add_form = [&](const char* flag, const char* help, const std::function<void()>& take) {
    CLI::Option* option = command.add_flag_callback(flag, take, help);
    for (CLI::Option* other : earlier) option->excludes(other);
    earlier.push_back(option);
  };
  add_form("--dense-mask", "Give the visible keys as a boolean mask",
           [&variation] { variation.visibility = Visibility::boolean_mask; });
  add_form("--key-ranges", "Give causality and the window as a range for each query",
           [&variation] { variation.visibility = Visibility::key_ranges; });
  add_form("--packed", "Pack the queries and the keys of the batch",
           [&variation] { variation.is_packed = true; });
  add_form("--ggml-tensors", "Give f32 queries and outputs, and a token-major cache",
           [&variation] { variation.has_ggml_tensors = true; });
  add_form("--ggml", "Give those, and the visible keys as an f16 mask, as llama.cpp does",
           [&variation] {
             variation.has_ggml_tensors = true;
             variation.visibility = Visibility::ggml_mask;
           });
}

CLI::App* add_shape(CLI::App& command, Workload& workload, Variation& variation) {
  using core::max_length;
  CLI::App* shape = command.add_option_group("A shape of your own");
  add_whole(*shape, "--batch", workload.batch, "", 0, max_length);
  add_whole(*shape, "--q-heads", workload.q_heads, "", 1, core::max_heads);
  add_whole(*shape, "--kv-heads", workload.kv_heads, "", 1, core::max_heads);
  add_whole(*shape, "--q-length", workload.q_length, "", 0, max_length);
  add_whole(*shape, "--kv-length", workload.kv_length, "", 0, max_length);
  add_whole(*shape, "--head-dim", workload.head_dim, "", 1);
  add_whole(*shape, "--value-dim", workload.value_dim, "The head size of V, if it differs");
  shape->add_flag("--causal", workload.causal);
  add_two_sided_window(*shape, workload.two_sided_window,
                       add_whole(*shape, "--window", workload.window, "", 0, max_length));
  LocalStrided& blocks = workload.blocks;
  CLI::Option* block_size = add_block_size(*shape, blocks.block_size, "Use a block layout");
  add_whole(*shape, "--local-blocks", blocks.local_blocks, "The last blocks that a row keeps", 0,
            max_length)
      ->needs(block_size);
  add_whole(*shape, "--stride", blocks.stride, "Of the other blocks that it keeps", 0, max_length)
      ->needs(block_size);
  add_whole(*shape, "--layouts", blocks.layouts, "Heads take turns at this many", 0,
            core::max_heads)
      ->needs(block_size);
  add_whole(*shape, "--picked-blocks", workload.picked_blocks,
            "Give each query an index list, of so many random blocks of 4", 1,
            max_length / picked_block_tokens)
      ->excludes(block_size);
  for (CLI::Option* option : shape->get_options())
    option->excludes(command.get_option("--workload"));
  add_choice(command, "--dtype", cache_names(), variation.dtype,
             "Of all tensors; a quantised one is the cache's alone");
  add_choice(command, "--value-dtype", cache_names(), variation.value_dtype, "Of V, if it differs");
  command.add_flag("--round-cache-to-f16", variation.rounds_cache,
                   "Let the kernels round K to f16; the check then uses no wide scores");
  add_whole(command, "--page-size", variation.page_size, "Keep the cache in shuffled pages", 1,
            max_length);
  add_whole(command, "--capacity", variation.capacity,
            "Record for this many keys, with the real length on the device", 1, max_length);
  add_forms(command, variation);
  return shape;
}

void add_run(CLI::App& command, RunArguments& arguments) {
  add_text(
      command, "input", arguments.input,
      "A safetensors file, whose tensors are found by the names below, or their usual spellings");
  add_text(command, "-o,--output", arguments.output,
           "A .npy file, or a .safetensors file for out and lse")
      ->required();
  add_text(command, "--lse", arguments.lse, "A .npy file for the log-sum-exp");
  command.add_option("--layout", arguments.layout, "The axes of q, k, v, the gate and the output")
      ->check(CLI::IsMember({"bhsd", "bshd"}, CLI::ignore_case))
      ->transform(CLI::detail::to_lower)
      ->capture_default_str();
  add_choice(command, "--out-dtype", float_names(), arguments.out_dtype, "That of q by default");
  add_real(command, "--scale", arguments.scale, "1 / sqrt(head size) by default");
  command.add_flag("--causal", arguments.options.causal, "Hide the keys after each query");
  const auto take_offset = [&arguments](const std::string& word) {
    arguments.query_offset = parse_whole(word, -core::max_length, core::max_length);
  };
  add_parsed(command, "--query-offset",
             "The first query's position; by default the last query is at the last key",
             take_offset)
      ->type_name("INT");
  add_two_sided_window(command, arguments.options.two_sided_window,
                       add_whole(command, "--window", arguments.options.window,
                                 "The keys that a query sees, its own included", 1));
  add_whole(command, "--max-visible-keys", arguments.options.max_visible_keys,
            "A promise that the mask shows no query more", 1);
  add_real(command, "--softcap", arguments.options.softcap, "Cap the scores with a tanh");
  add_block_size(command, arguments.options.blocks.block_size,
                 "Of the layout in row_offsets and columns");
  command.add_flag("--round-cache-to-f16", arguments.options.round_cache_to_f16,
                   "Let an f32 cache use the matrix units");
  add_forcing(command, arguments.options.tuning);
  CLI::App* tensors = command.add_option_group(
      "Tensors", "Each a .npy file, or another name in the safetensors file");
  for (const std::string& name : input_names()) {
    add_text(*tensors, "--" + CLI::detail::find_and_replace(name, "_", "-"),
             arguments.sources[name]);
  }
  command
      .add_option("--ignore", arguments.ignored,
                  "A tensor of the safetensors file to leave out; can be repeated")
      ->allow_extra_args(false);
}

void add_plan(CLI::App& command, PlanArguments& arguments) {
  add_choice(command, "--workload", workload_names(), arguments.workload, "A standard shape");
  CLI::App& shape = *add_shape(command, arguments.workload, arguments.variation);
  CLI::Option* columns = add_text(shape, "--columns", arguments.columns, "A .npy file");
  columns->needs(add_text(shape, "--row-offsets", arguments.row_offsets,
                          "A .npy file, for a layout of your own")
                     ->needs(columns, "--block-size")
                     ->excludes("--local-blocks", "--stride", "--layouts"));
  add_text(command, "--svg", arguments.svg, "Draw the block layout in this file");
  command.add_option("--profile", arguments.profile, "Plan for this GPU instead of your own")
      ->check(CLI::IsMember(plan::profile_names()));
  command.add_flag("--compile", arguments.compile,
                   "Add what the driver says of the compiled kernels");
  command.add_option("--tunables", arguments.tunables, "name=value,...");
  add_forcing(command, arguments.tuning);
}

void add_check(CLI::App& command, CheckArguments& arguments) {
  add_choices(command, "--kernel", kernel_names(), onto(arguments.kernels),
              "Only this kernel; can be repeated");
  command
      .add_option("--filter", arguments.filters,
                  "Only the cases with this in their name; can be repeated")
      ->allow_extra_args(false);
  command
      .add_option("--skip", arguments.skipped,
                  "Not the cases with this in their name; can be repeated")
      ->allow_extra_args(false);
  add_whole(command, "--random", arguments.random_cases, "The number of random cases", 0,
            1'000'000);
  add_whole(command, "--sweep", arguments.sweep_cases, "Run so many tiny random cases instead", 1,
            1'000'000'000)
      ->excludes("--filter", "--skip", "--random");
  add_whole(command, "--seed", arguments.seed, "That of the first random case");
  add_parsed(command, "--share", "Deal the cases out to N runs, and be the I-th",
             [&arguments](const std::string& word) { arguments.share = parse_share(word); })
      ->type_name("I/N");
}

void add_bench(CLI::App& command, BenchArguments& arguments) {
  add_choices(command, "--workload", workload_names(), onto(arguments.workloads),
              "Only this workload; can be repeated");
  command.add_flag("--small", arguments.small, "Shrink the shapes, for a software driver");
  command.add_option("--tunables", arguments.tunables,
                     "name=value,...; each repetition is measured");
  add_forcing(command, arguments.tuning);
}

void add_report(CLI::App& command, ReportArguments& arguments) {
  add_whole(command, "--check-seconds", arguments.check_seconds, "How long to run cases for", 1,
            86400);
  add_choices(command, "--workload", workload_names(), onto(arguments.workloads),
              "Time this workload instead of the usual ones; can be repeated");
}

void add_tune(CLI::App& command, TuneArguments& arguments) {
  add_list(command, "--head-dim", arguments.head_dims, "Head sizes", 1, core::max_head_dim);
  add_choices(command, "--dtype", cache_names(), onto(arguments.dtypes),
              "Of the cache; f16 by default")
      ->delimiter(',');
  add_list(command, "--group", arguments.groups, "Query heads to a KV head, for decode", 1, 32);
  command.add_option("--family", arguments.family, "Only these kernels")
      ->check(CLI::IsMember({"prefill", "decode"}));
  add_whole(command, "--steps", arguments.steps, "How far to walk from the defaults", 1, 100);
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
  ReportArguments report;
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
                            "--value-dtype", "--round-cache-to-f16", "--page-size", "--capacity",
                            "--dense-mask", "--key-ranges", "--packed", "--ggml", "--ggml-tensors"})
    layer->excludes(other);
  for (CLI::Option* option : shape_options->get_options()) layer->excludes(option);
  bench_command
      .add_flag("--start", bench.start, "Time opening the device and the first call instead")
      ->excludes("--qwen-layer", "--tunables", "--kernel", "--key-splits");
  bench_command
      .add_flag("--prepare", bench.prepares_first, "Prepare the first call, and time that")
      ->needs("--start");
  add_report(add_command("report", "Check and time a device, and print a text to post"), report);
  add_tune(add_command("tune", "Find the fastest kernels for this GPU, and keep them"), tune);
  try {
    app.parse(count, app.ensure_utf8(words));
  } catch (const CLI::ParseError& error) {
    std::ostringstream help;
    const int status = app.exit(error, help) == 0 ? 0 : error_status;
    put(help.str(), stdout);
    return status;
  }

  bench.has_own_shape = shape_options->count_all() != 0;
  if (bench.has_own_shape) bench.workloads = {own_shape};
  if (tune.dtypes.empty()) tune.dtypes = {FOVEAL_DTYPE_F16};
  if (app.got_subcommand("run")) return run_files(common, run);
  if (app.got_subcommand("plan")) return show_plan(common, plan);
  if (app.got_subcommand("check")) return check_device(common, check);
  if (app.got_subcommand("report")) return write_report(common, report);
  if (app.got_subcommand("tune")) return tune_device(common, tune);
  if (bench.start) return time_start(common, bench);
  if (app.got_subcommand("bench")) return run_benchmark(common, bench);
  return list_devices(common);
}

}  // namespace
}  // namespace foveal::cli

int main(int count, char** words) {
#ifdef _WIN32
  static_cast<void>(std::setlocale(LC_CTYPE, ".UTF-8"));  // For the names of files on a console.
#endif
  try {
    return foveal::cli::parse_and_run(count, words);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "foveal: %s\n", error.what()));
    return foveal::cli::error_status;
  }
}
