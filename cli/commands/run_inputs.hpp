// The tensors of `foveal run`: their names, where they come from, and their places in the call.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "commands.hpp"
#include "files/array.hpp"

namespace foveal::cli {

struct RunInputs {
  std::map<std::string, files::Array> arrays;  // By the names of input_names().
  std::vector<std::string> unused;             // The other tensors of the safetensors file.
};

RunInputs read_inputs(const RunArguments& arguments);

// Without its outputs. It is valid while `inputs` lives.
Attend describe_call(const RunArguments& arguments, const RunInputs& inputs);

// From the axes of --layout to the call's.
Tensor heads_first(Tensor tensor, const RunArguments& arguments);

}  // namespace foveal::cli
