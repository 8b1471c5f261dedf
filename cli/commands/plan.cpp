#include "commands.hpp"
#include "commands/layout_picture.hpp"
#include "files/names.hpp"
#include "files/npy.hpp"
#include "output.hpp"
#include "plan/device/device.hpp"
#include "runtime/devices.hpp"
#include "workloads/signature.hpp"

namespace foveal::cli {
namespace {

Json to_json(const core::Explanation& explanation, const std::string& target) {
  Json steps = Json::array();
  for (const core::Explanation::Step& step : explanation.steps) {
    Json fields{{"kernel", step.kernel},
                {"reason", step.reason},
                {"workgroups", step.workgroups},
                {"dispatches", step.dispatches}};
    for (const auto& [name, value] : step.figures) fields[name] = value;
    steps.push_back(fields);
  }
  return {{"target", target},
          {"steps", steps},
          {"passed_over", explanation.passed_over},
          {"scratch_bytes", explanation.scratch_bytes}};
}

// The layout that the flags name: in two files, by a recipe, or none.
class GivenLayout {
 public:
  explicit GivenLayout(const PlanArguments& arguments) {
    if (!arguments.row_offsets.empty()) {
      row_offsets_ = files::read_npy(arguments.row_offsets);
      columns_ = files::read_npy(arguments.columns);
      blocks_ = {row_offsets_.view(), columns_.view(), arguments.workload.blocks.block_size};
      return;
    }
    built_ = layout_of(arguments.workload);
    if (built_) blocks_ = built_->blocks();
  }

  [[nodiscard]] const Blocks& blocks() const { return blocks_; }

 private:
  files::Array row_offsets_, columns_;
  std::optional<BlockLayout> built_;
  Blocks blocks_{};
};

void draw_layout(const core::Attend& call, const std::string& path) {
  core::require(static_cast<bool>(call.blocks), "--svg draws a block layout, but there is none");
  core::require(files::has_ending(path, ".svg"), "--svg is {:?}, but must end in .svg", path);
  store::OutputFile file(store::path_from(path));
  file.write(picture_of(call));
  file.commit();
}

// A driver that runs without its GPU cannot measure the lane layout, which the profile then gives.
core::Explanation explain_on_driver(const Common& common, const plan::Choice& choice,
                                    const core::Attend& call) {
  const auto device = runtime::open_device(common.device_options());
  const auto* gpu = dynamic_cast<const plan::Device*>(device.get());
  core::require(gpu != nullptr && gpu->capabilities().vendor == choice.capabilities.vendor &&
                    gpu->capabilities().api == choice.capabilities.api,
                "--compile needs the profile's own driver, but the device is {}",
                device->info().description);
  return gpu->explain_compiled(choice, call);
}

}  // namespace

int show_plan(const Common& common, const PlanArguments& arguments) {
  const GivenLayout layout(arguments);
  const Workload workload = varied(arguments.workload, arguments.variation);
  Attend attend = signature_of(workload);
  if (!workload.has_mask() || !arguments.row_offsets.empty()) attend.blocks = layout.blocks();
  attend.tuning = arguments.tuning;
  attend.tuning.tunables = arguments.tunables.c_str();
  const core::Attend call = validated(attend);

  std::string target = "the profile " + arguments.profile;
  core::Explanation explanation;
  if (arguments.profile.empty()) {
    const auto device = runtime::open_device(common.device_options());
    target = device->info().name + " " + device->info().description;
    explanation =
        device->explain(call, arguments.compile ? core::Detail::compiled : core::Detail::plan);
  } else {
    const plan::Choice choice =
        plan::choose(call, plan::lowered(plan::profile_named(arguments.profile), common.options));
    explanation = arguments.compile ? explain_on_driver(common, choice, call)
                                    : plan::explain(choice, plan::schedule(choice, call, {}));
  }

  if (!arguments.svg.empty()) draw_layout(call, arguments.svg);
  Json report = to_json(explanation, target);
  std::string text = core::to_text(explanation);
  if (call.blocks) {
    const double density = density_of(call, 0, call.blocks.layouts());
    report["density"] = density;
    text += core::format("density: {:.1f}% of the blocks of dense attention\n", 100 * density);
  }
  if (common.json) {
    print_json(report);
  } else {
    print("On {}: {}", target, text);
  }
  return 0;
}

}  // namespace foveal::cli
