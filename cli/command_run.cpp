#include <array>
#include <cfloat>
#include <utility>

#include "commands.hpp"
#include "core/dtype.hpp"
#include "files/npy.hpp"
#include "files/safetensors.hpp"
#include "report.hpp"

namespace foveal::cli {
namespace {

using files::Array;

struct Input {
  const char* name;
  Tensor& (*place)(Attend&);
  bool is_required;
  bool follows_layout;
};

template <auto member>
Tensor& of_call(Attend& attend) {
  return attend.*member;
}

template <auto member>
Tensor& of_blocks(Attend& attend) {
  return attend.blocks.*member;
}

constexpr auto inputs = std::to_array<Input>({
    {"q", of_call<&Attend::q>, true, true},
    {"k", of_call<&Attend::k>, true, true},
    {"v", of_call<&Attend::v>, true, true},
    {"gate", of_call<&Attend::gate>, false, true},
    {"mask", of_call<&Attend::mask>, false, false},
    {"alibi_slopes", of_call<&Attend::alibi_slopes>, false, false},
    {"sinks", of_call<&Attend::sinks>, false, false},
    {"kv_lengths", of_call<&Attend::kv_lengths>, false, false},
    {"q_lengths", of_call<&Attend::q_lengths>, false, false},
    {"query_offsets", of_call<&Attend::query_offsets>, false, false},
    {"indices", of_call<&Attend::indices>, false, false},
    {"row_offsets", of_blocks<&Blocks::row_offsets>, false, false},
    {"columns", of_blocks<&Blocks::columns>, false, false},
});

std::map<std::string, Array> read_inputs(const RunArguments& arguments) {
  std::optional<files::SafetensorsFile> file;
  if (!arguments.input.empty()) file.emplace(arguments.input);
  std::map<std::string, Array> arrays;
  for (const Input& input : inputs) {
    const std::string& source = arguments.sources.at(input.name);
    const bool is_of_layout = input.place == of_blocks<&Blocks::row_offsets> ||
                              input.place == of_blocks<&Blocks::columns>;
    if (is_of_layout && arguments.options.blocks.block_size == 0) {
      core::require(source.empty(), "{} is given, but --block-size is not", input.name);
    } else if (!source.empty()) {
      arrays[input.name] =
          file && !source.ends_with(".npy") ? file->read(source) : files::read_npy(source);
    } else if (file && (input.is_required || file->contains(input.name))) {
      arrays[input.name] = file->read(input.name);
    } else {
      core::require(!input.is_required,
                    "{0} is missing: name a safetensors file, or a .npy file with --{0}",
                    input.name);
    }
  }
  return arrays;
}

Tensor heads_first(Tensor tensor, const RunArguments& arguments) {
  if (arguments.layout == "bshd") {
    std::swap(tensor.shape[1], tensor.shape[2]);
    std::swap(tensor.strides[1], tensor.strides[2]);
  }
  return tensor;
}

Attend describe_call(const RunArguments& arguments, const std::map<std::string, Array>& arrays) {
  Attend attend = arguments.options;
  for (const Input& input : inputs) {
    const auto found = arrays.find(input.name);
    if (found == arrays.end()) continue;
    // Masks are often filled with the lowest double, and -inf means the same to them.
    core::require(!found->second.had_values_below_f32 || &input.place(attend) == &attend.mask,
                  "{} holds a value below the range of f32", input.name);
    const Tensor view = found->second.view();
    core::require(!input.follows_layout || view.rank == 4,
                  "{} has the shape [{}], but must have the four axes {}", input.name,
                  core::join(found->second.shape, ", "), arguments.layout);
    input.place(attend) = input.follows_layout ? heads_first(view, arguments) : view;
  }
  if (arguments.scale) attend.scale = *arguments.scale != 0 ? *arguments.scale : FLT_MIN;
  if (arguments.query_offset || arrays.contains("query_offsets"))
    attend.alignment = FOVEAL_ALIGN_TO_OFFSET;
  attend.query_offset = arguments.query_offset.value_or(0);
  return attend;
}

void write_outputs(const RunArguments& arguments, const Array& out, const Array& lse) {
  files::OutputFile out_file(arguments.output);
  if (arguments.output.ends_with(".npy")) {
    files::write_npy(out_file, out);
  } else {
    files::write_safetensors(out_file, {{"out", &out}, {"lse", &lse}});
  }
  if (!arguments.lse.empty()) {
    files::OutputFile lse_file(arguments.lse);
    files::write_npy(lse_file, lse);
    lse_file.commit();
  }
  out_file.commit();
}

void check_output_names(const RunArguments& arguments) {
  core::require(arguments.output.ends_with(".npy") || arguments.output.ends_with(".safetensors"),
                "--output is {:?}, but must end in .npy or .safetensors", arguments.output);
  core::require(arguments.lse.empty() || arguments.lse.ends_with(".npy"),
                "--lse is {:?}, but must end in .npy", arguments.lse);
  const auto same = [](const std::string& a, const std::string& b) {
    const auto resolved = [](const std::string& name) {
      return std::filesystem::weakly_canonical(std::filesystem::absolute(name));
    };
    return !a.empty() && !b.empty() && resolved(a) == resolved(b);
  };
  core::require(!same(arguments.output, arguments.lse), "--output and --lse name the same file");
  for (const std::string& output : {arguments.output, arguments.lse}) {
    bool is_input = same(output, arguments.input);
    for (const auto& source : arguments.sources) is_input = is_input || same(output, source.second);
    core::require(!is_input, "{} is an input, and would be overwritten", output);
  }
}

}  // namespace

std::vector<std::string> input_names() {
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &Input::name);
  return names;
}

int run_files(const Common& common, const RunArguments& arguments) {
  check_output_names(arguments);
  const std::map<std::string, Array> arrays = read_inputs(arguments);
  Attend attend = describe_call(arguments, arrays);
  Shape out_shape = arrays.at("q").shape;
  out_shape.back() = arrays.at("v").shape.back();
  const Shape lse_shape{attend.q.shape[0], attend.q.shape[1], attend.q.shape[2]};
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

  std::vector<std::string> used;
  for (const Input& input : inputs) {
    if (arrays.contains(input.name)) used.emplace_back(input.name);
  }
  if (common.json) {
    print_json({{"device", to_json(device.info())},
                {"kernels", kernels},
                {"inputs", used},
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
