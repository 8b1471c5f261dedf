#include <algorithm>

#include "commands.hpp"
#include "commands/run_inputs.hpp"
#include "core/dtype.hpp"
#include "files/names.hpp"
#include "files/npy.hpp"
#include "files/safetensors.hpp"
#include "output.hpp"

namespace foveal::cli {
namespace {

using files::Array;

// Neither the file nor the target of a link need exist.
store::Path resolved(const std::string& name) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(
      std::filesystem::absolute(store::link_target(store::path_from(name)), ignored), ignored);
}

void check_output_names(const RunArguments& arguments) {
  using files::has_ending;
  core::require(
      has_ending(arguments.output, ".npy") || has_ending(arguments.output, ".safetensors"),
      "--output is {:?}, but must end in .npy or .safetensors", arguments.output);
  core::require(arguments.lse.empty() || has_ending(arguments.lse, ".npy"),
                "--lse is {:?}, but must end in .npy", arguments.lse);
  const auto same = [](const std::string& a, const std::string& b) {
    return !a.empty() && !b.empty() && !resolved(a).empty() && resolved(a) == resolved(b);
  };
  core::require(!same(arguments.output, arguments.lse), "--output and --lse name the same file");
  for (const std::string& output : {arguments.output, arguments.lse}) {
    bool is_input = same(output, arguments.input);
    for (const auto& source : arguments.sources) is_input = is_input || same(output, source.second);
    core::require(!is_input, "{} is an input, and would be overwritten", output);
  }
}

void write_outputs(const RunArguments& arguments, const Array& out, const Array& lse) {
  store::OutputFile out_file(store::path_from(arguments.output));
  if (files::has_ending(arguments.output, ".npy")) {
    files::write_npy(out_file, out);
  } else {
    files::write_safetensors(out_file, {{"out", &out}, {"lse", &lse}});
  }
  if (!arguments.lse.empty()) {
    store::OutputFile lse_file(store::path_from(arguments.lse));
    files::write_npy(lse_file, lse);
    lse_file.commit();
  }
  out_file.commit();
}

}  // namespace

int run_files(const Common& common, const RunArguments& arguments) {
  check_output_names(arguments);
  const RunInputs inputs = read_inputs(arguments);
  Attend attend = describe_call(arguments, inputs);
  for (const std::string& name : inputs.unused) {
    if (std::ranges::count(arguments.ignored, name) == 0)
      progress("foveal: warning: {}: the tensor {:?} is not used\n", arguments.input, name);
  }
  Shape out_shape = inputs.arrays.at("q").shape;
  core::require(attend.q.rank >= 3 && attend.v.rank >= 3,
                "packed tensors must be [tokens, heads, head size]");
  out_shape.back() = inputs.arrays.at("v").shape.back();
  const Shape lse_shape(std::begin(attend.q.shape), std::begin(attend.q.shape) + attend.q.rank - 1);
  const foveal_dtype out_dtype = arguments.out_dtype.value_or(attend.q.dtype);

  // Explaining validates the shapes, before any memory is taken on their word.
  const Device device(common.device_options());
  attend.out = heads_first(tensor(out_dtype, out_shape), arguments);
  const std::string kernels = first_line(device.explain(attend));
  const Array out = Array::zeros(out_dtype, out_shape);
  const Array lse = Array::zeros(FOVEAL_DTYPE_F32, lse_shape);
  attend.out = heads_first(out.view(), arguments);
  attend.lse = lse.view();
  device.run(attend);
  write_outputs(arguments, out, lse);

  std::vector<std::string> used = input_names();
  std::erase_if(used, [&](const std::string& name) { return !inputs.arrays.contains(name); });
  if (common.json) {
    print_json({{"device", to_json(device.info())},
                {"kernels", kernels},
                {"inputs", used},
                {"unused", inputs.unused},
                {"output", arguments.output},
                {"dtype", core::name_of(out_dtype)},
                {"shape", out_shape}});
  } else {
    print("{}\n{} on {} wrote {} [{}] to {}\n", to_text(device.info()), kernels,
          core::join(used, ", "), core::name_of(out_dtype), core::join(out_shape, ", "),
          arguments.output);
  }
  return 0;
}

}  // namespace foveal::cli
