#include <algorithm>
#include <bit>

#include "api/boundary.hpp"
#include "commands.hpp"
#include "commands/tune_track.hpp"
#include "plan/device/device.hpp"
#include "store/tuning_file.hpp"

namespace foveal::cli {
namespace {

constexpr std::array trial_verdicts{"right", "wrong", "refused"};

std::vector<plan::TunedKey> keys_for(const TuneArguments& arguments,
                                     const plan::Capabilities& capabilities) {
  std::vector<plan::TunedKey> keys;
  const auto add = [&](plan::Role role, plan::TunedKey key) {
    key.kernel = plan::default_kernel(role, plan::call_like(key, 1), capabilities);
    if (std::ranges::count(keys, key) == 0) keys.push_back(key);
  };
  for (const foveal_dtype cache : arguments.dtypes) {
    for (const std::int64_t head_dim : arguments.head_dims) {
      // Prefill's tiles are full whatever the group.
      if (arguments.family != "decode")
        add(plan::Role::many_rows, {.cache = cache, .head_dim = head_dim});
      if (arguments.family == "prefill") continue;
      for (const std::uint32_t group : arguments.groups) {
        add(plan::Role::few_rows,
            {.cache = cache, .head_dim = head_dim, .group = std::bit_ceil(group)});
      }
    }
  }
  return keys;
}

Json to_json(const plan::Setting& setting) {
  return {{"kernel", plan::name_of(setting.kernel)}, {"tunables", setting.tunables}};
}

Json to_json(const plan::TunedKey& key, const tune::Finding& finding) {
  Json trials = Json::array();
  for (const tune::Trial& trial : finding.trials) {
    trials.emplace_back(to_json(trial.setting))
        .update({{"verdict", trial_verdicts[trial.verdict]},
                 {"microseconds", trial.microseconds},
                 {"reason", trial.reason}});
  }
  return {{"kernel", plan::name_of(key.kernel)},
          {"cache", core::name_of(key.cache)},
          {"head_dim", key.head_dim},
          {"group", key.group},
          {"kept", finding.kept ? to_json(*finding.kept) : Json()},
          {"speed_ups", finding.speed_ups},
          {"trials", trials}};
}

std::string to_text(const tune::Finding& finding) {
  std::string text = "the default stays\n";
  if (finding.kept) {
    text = core::format("{:.2f}x on the short shape and {:.2f}x on the long\n  with {} {}\n",
                        finding.speed_ups[0], finding.speed_ups[1],
                        plan::name_of(finding.kept->kernel), finding.kept->tunables);
  }
  for (const tune::Trial& trial : finding.trials) {
    if (trial.verdict == tune::Trial::right) continue;
    text +=
        core::format("  {} {}: {}\n", plan::name_of(trial.setting.kernel), trial.setting.tunables,
                     trial.verdict == tune::Trial::wrong ? "WRONG" : trial.reason);
  }
  return text;
}

}  // namespace

int tune_device(const Common& common, const TuneArguments& arguments) {
  DeviceOptions options = common.device_options();
  core::require(options.max_shared_bytes == 0 && options.max_workgroup_threads == 0 &&
                    (options.without & FOVEAL_FEATURE_HIGHER_LIMITS) == 0,
                "tune takes no lowered limits: what it found would be used without them too");
  const store::Path folder = store::cache_folder(options);
  options.cache_folder = "";  // The losers' pipelines are not worth keeping.
  const Device device(options);
  const auto* planning = dynamic_cast<const plan::Device*>(device.handle()->object.get());
  if (planning == nullptr) {
    core::fail(FOVEAL_ERROR_UNSUPPORTED,
               "the CPU back end has nothing to tune; `foveal devices` lists any GPUs");
  }
  core::require(!folder.empty(), "there is no folder for the result; name one in FOVEAL_CACHE_DIR");
  const plan::Capabilities& capabilities = planning->capabilities();
  const store::TuningFile file(folder, planning->info().description, capabilities,
                               store::warner_of(options));
  progress("{}\n", to_text(device.info()));
  const bool is_small = device.info().is_software;
  if (is_small) progress("The shapes are shrunk, so the times say little.\n");

  Json rows = Json::array();
  bool all_are_right = true;
  const std::vector<plan::TunedKey> keys = keys_for(arguments, capabilities);
  for (const plan::TunedKey& key : keys) {
    progress("[{}/{}] {}... ", rows.size() + 1, keys.size(), to_text(key));
    DeviceTrack track(device, capabilities, key, is_small);
    const tune::Finding finding = tune::search(key, capabilities, track, arguments.steps);
    // At once, so that an interrupted run keeps what it has found.
    file.store(key, finding.kept ? &*finding.kept : nullptr);
    progress("{} tried\n", finding.trials.size());
    if (!common.json) print("{}: {}", to_text(key), to_text(finding));
    rows.push_back(to_json(key, finding));
    all_are_right =
        all_are_right && finding.trials.front().verdict == tune::Trial::right &&
        std::ranges::count(finding.trials, tune::Trial::wrong, &tune::Trial::verdict) == 0;
  }
  if (common.json) {
    print_json({{"device", to_json(device.info())},
                {"small", is_small},
                {"file", store::text_of(file.path())},
                {"rows", rows}});
  } else {
    print("Saved in {}\n", store::text_of(file.path()));
  }
  return all_are_right ? 0 : 1;
}

}  // namespace foveal::cli
