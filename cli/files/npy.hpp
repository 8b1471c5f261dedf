// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <string>

#include "files/array.hpp"
#include "store/input_file.hpp"

namespace foveal::files {

Array read_npy(const std::string& path);
void write_npy(store::OutputFile& file, const Array& array);

}  // namespace foveal::files
