// Checks and times a device, and prints one Markdown text for its owner to read and post.
#include <algorithm>
#include <array>
#include <string_view>

#include "commands.hpp"

namespace foveal::cli {
namespace {

std::vector<Workload> usual_workloads() {
  constexpr auto names =
      std::to_array<std::string_view>({"prefill-1k", "prefill-d64", "prefill-d256", "chunk-8k",
                                       "decode-1k", "decode-32k", "decode-int8", "topk-decode"});
  std::vector<Workload> workloads = standard_workloads();
  std::erase_if(workloads, [&](const Workload& workload) {
    return std::ranges::count(names, std::string_view(workload.name)) == 0;
  });
  return workloads;
}

// A driver's words and a failure's must not become markup, or end a cell.
std::string as_text(std::string_view words) {
  std::string text;
  for (const char letter : words) {
    if (std::string_view("\\`*_[]<>|&~@#").find(letter) != std::string_view::npos) text += '\\';
    text += letter == '\n' ? ' ' : letter;
  }
  return text;
}

std::string as_text(const Json& row, const char* key) {
  return as_text(row[key].get<std::string>());
}

std::string check_section(const Json& checked) {
  const auto count = [&](const char* key) { return checked[key].get<std::int64_t>(); };
  std::string text = core::format(
      "### Check\n\n{} of the {} cases ran on the default kernels: {} passed, {} failed, {} "
      "skipped.\n\n",
      checked["results"].size(), count("cases"), count("passed"), count("failed"),
      count("skipped"));
  for (const Json& row : checked["results"]) {
    if (row["verdict"] == "failed")
      text += core::format("- {}: {}\n", as_text(row, "case"), as_text(row, "reason"));
  }
  return count("failed") != 0 ? text + "\n" : text;
}

// One that is too large for the device spoils no other.
Json timed(const Device& device, const Workload& workload) {
  try {
    return time_workloads(device, {.workloads = {workload}}).front();
  } catch (const std::exception& error) {
    return {{"name", workload.name}, {"failure", error.what()}};
  }
}

std::string timing_row(const Json& row) {
  if (row.contains("failure"))
    return core::format("| {} | | | | did not run: {} |\n", as_text(row, "name"),
                        as_text(row, "failure"));
  const auto number = [&](const char* key) { return row[key].get<double>(); };
  return core::format("| {} | {:.1f} | {:.3g} | {:.0f} | {}{} |\n", as_text(row, "name"),
                      number("microseconds"), number("tflops"), number("gigabytes_per_second"),
                      as_text(row, "kernels"), row["passed"] == true ? "" : ", **wrong**");
}

}  // namespace

int write_report(const Common& common, const ReportArguments& arguments) {
  const Device device(common.device_options());
  const DeviceInfo info = device.info();
  const Json checked = check_sample(device, arguments.check_seconds);
  std::string text = core::format("## Foveal {} on {}\n\n{}\n\n{}### Speed\n\n", foveal_version(),
                                  as_text(std::data(info.description)), as_text(to_text(info)),
                                  check_section(checked));
  if (info.is_software) text += "The shapes are shrunk, so the times say little.\n\n";
  text += "| workload | time (us) | TFLOP/s | GB/s | kernels |\n|---|---|---|---|---|\n";
  bool is_right = checked["failed"] == 0;
  for (const Workload& workload :
       arguments.workloads.empty() ? usual_workloads() : arguments.workloads) {
    const Json row = timed(device, workload);
    text += timing_row(row);
    is_right = is_right && row.value("passed", true);
  }
  if (common.json) {
    print_json({{"markdown", text}, {"passed", is_right}});
  } else {
    print("{}", text);
  }
  return is_right ? 0 : 1;
}

}  // namespace foveal::cli
