# One libFuzzer program for each target. It takes Clang: see the preset `fuzz`.

add_library(fuzz_targets OBJECT)
foveal_sources(fuzz_targets ..)
target_include_directories(fuzz_targets PUBLIC ..)
target_link_libraries(fuzz_targets PUBLIC foveal_files)

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
foreach(watched foveal_portable foveal_cpu foveal_files fuzz_targets)
  target_compile_options(${watched} PRIVATE -O1 -g1 -fsanitize=fuzzer-no-link ${sanitizers})
endforeach()

add_custom_target(fuzzers)
foreach(target npy safetensors tuning plan run layout kv_cache)
  add_executable(fuzz_${target} entry.cpp)
  target_compile_definitions(fuzz_${target} PRIVATE FOVEAL_FUZZ_TARGET=fuzz_${target})
  target_link_libraries(fuzz_${target} PRIVATE fuzz_targets)
  target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer ${sanitizers})
  add_dependencies(fuzzers fuzz_${target})
endforeach()
