#include "commands.hpp"
#include "plan/plan.hpp"
#include "report.hpp"
#include "runtime/devices.hpp"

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

}  // namespace

int show_plan(const Common& common, const PlanArguments& arguments) {
  Attend attend = signature_of(varied(arguments.workload, arguments.variation));
  attend.tuning = arguments.tuning;
  attend.tuning.tunables = arguments.tunables.c_str();
  const core::Operation call = core::validate(detail::header(attend));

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
    explanation = plan::explain(choice, plan::schedule(choice, call, {}));
  }

  if (common.json) {
    print_json(to_json(explanation, target));
  } else {
    print("On {}: {}", target, core::to_text(explanation));
  }
  return 0;
}

}  // namespace foveal::cli
