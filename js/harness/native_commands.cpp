// The grammar is the native command line's, but a browser has no files to read or write.
#include "commands.hpp"
#include "core/error.hpp"

namespace foveal::cli {
namespace {

[[noreturn]] void refuse(const char* command) {
  core::fail(FOVEAL_ERROR_UNSUPPORTED, "only the native command line has `{}`", command);
}

}  // namespace

std::vector<std::string> input_names() { return {}; }
int run_files(const Common& /*common*/, const RunArguments& /*arguments*/) { refuse("run"); }
int show_plan(const Common& /*common*/, const PlanArguments& /*arguments*/) { refuse("plan"); }
int tune_device(const Common& /*common*/, const TuneArguments& /*arguments*/) { refuse("tune"); }
int time_start(const Common& /*common*/, const BenchArguments& /*arguments*/) {
  refuse("bench --start");
}

}  // namespace foveal::cli
