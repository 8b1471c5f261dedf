#include <cstddef>

#include "targets.hpp"

// An exception that leaves a target ends the program, which libFuzzer reports.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size_bytes) {
  foveal::fuzz::FOVEAL_FUZZ_TARGET({data, size_bytes});
  return 0;
}
