#include "choices.hpp"
#include "core/error.hpp"
#include "store/tuning_format.hpp"

namespace foveal::fuzz {
namespace {

template <class Values>
auto any_of(Choices& choices, const Values& values) {
  return values[static_cast<std::size_t>(choices.between(0, std::ssize(values) - 1))];
}

std::string any_tuned_row(Choices& choices) {
  const auto number = [&](std::int64_t most) { return choices.mostly(choices.between(1, most)); };
  const auto kernel = [&] { return plan::name_of(any_of(choices, plan::all_kernels())); };
  std::string row = core::format(R"({{"kernel": "{}")", kernel());
  row += core::format(R"(, "cache": "{}")", choices.pick({"f16", "i8", "bf16", "f32"}));
  row += core::format(R"(, "head_dim": {})", number(576));
  if (choices.one_in(2)) row += core::format(R"(, "group": {})", 1 << choices.between(0, 11));
  if (choices.one_in(3)) row += core::format(R"(, "use": "{}")", kernel());
  std::vector<std::string> tunables;
  for (const plan::Knob& knob : plan::all_knobs()) {
    if (choices.one_in(4))
      tunables.push_back(core::format(R"("{}": {})", knob.name, number(knob.most)));
  }
  return row + core::format(R"(, "tunables": {{{}}}}})", core::join(tunables, ", "));
}

void plan_with(const plan::TunedRow& row, const plan::Capabilities& capabilities) {
  if (!plan::obstacle_to(row, capabilities).empty()) return;
  for (const std::int64_t q_length : {1, 300}) {
    const core::Attend call = plan::call_like(row.key, q_length);
    const plan::Choice choice = plan::choose(call, capabilities, {{row}});
    for (const plan::Kernel& kernel : choice.kernels) {
      const plan::Constants& constants = kernel.pipeline.constants;
      expect(constants.workgroup_threads <= capabilities.max_workgroup_threads &&
                 constants.shared_bytes() <= capabilities.max_shared_bytes,
             "a tuned kernel fits the device");
    }
    expect(!plan::schedule(choice, call, {}).empty(), "a tuned call has passes");
  }
}

}  // namespace

bool fuzz_tuning(Input input) {
  Choices choices(input);
  const plan::Capabilities capabilities =
      plan::profile_named(any_of(choices, plan::profile_names()));
  std::vector<std::string> rows(static_cast<std::size_t>(choices.between(1, 3)));
  for (std::string& row : rows) row = any_tuned_row(choices);
  const std::string text =
      damaged(choices, core::format(R"({{"foveal_tuning": 1, "device": "gpu", "rows": [{}]}})",
                                    core::join(rows, ",")));
  store::ParsedTuning parsed;
  try {
    parsed = store::parse_tuning(text, "gpu");
  } catch (const core::Error&) {
    return false;
  }
  for (const plan::TunedRow& row : parsed.rows) {
    plan_with(row, capabilities);
    const plan::TunedRow again =
        store::parse_tuning(store::with_row(text, "gpu", row.key, &row.setting), "gpu").rows.at(0);
    expect(again.key == row.key && again.setting.tunables == row.setting.tunables,
           "a row that is stored reads back");
  }
  return true;
}

}  // namespace foveal::fuzz
