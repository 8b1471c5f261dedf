find_package(GTest CONFIG REQUIRED)

add_library(test_objects OBJECT)
foveal_sources(test_objects . ../fuzz)
target_link_libraries(test_objects PUBLIC foveal_files GTest::gtest_main)
target_include_directories(test_objects PUBLIC . ../fuzz)
target_compile_definitions(test_objects PRIVATE
  FOVEAL_FUZZ_REGRESSIONS="${PROJECT_SOURCE_DIR}/tests/fuzz/regressions"
  FOVEAL_RELEASES="${PROJECT_SOURCE_DIR}/tests/releases")
if(NOT MSVC)
  target_compile_options(test_objects PUBLIC -O0)
endif()

add_executable(foveal_tests)
foveal_sources(foveal_tests memory vulkan webgpu)
target_link_libraries(foveal_tests PRIVATE test_objects example_engine wgpu_native)

# Parsing the headers is most of the time that these take to compile and to lint.
file(GLOB fuzz_sources ../fuzz/*.cpp)
file(GLOB memory_sources memory/*.cpp)
set_source_files_properties(${fuzz_sources} PROPERTIES UNITY_GROUP _)
set_source_files_properties(${memory_sources} PROPERTIES UNITY_GROUP vulkan)

add_library(no_loader MODULE)
foveal_sources(no_loader no_loader)

add_custom_target(sanitized_tests)
foreach(sanitizer address thread)
  add_executable(${sanitizer}_tests EXCLUDE_FROM_ALL)
  target_link_libraries(${sanitizer}_tests PRIVATE foveal_${sanitizer}_sanitized test_objects)
  add_dependencies(sanitized_tests ${sanitizer}_tests)
endforeach()

set(take_share ${PROJECT_SOURCE_DIR}/tests/take-share)

function(foveal_unit_test name program device filter)
  cmake_parse_arguments(PARSE_ARGV 4 TEST "" "LABEL;SHARES" "")
  if(TEST_SHARES)
    foveal_unit_test(${name}.whole ${program} ${device} ${filter} LABEL exhaustive)
    set(wrapper ${take_share} ${TEST_SHARES})
  endif()
  add_test(NAME ${name} COMMAND ${wrapper} $<TARGET_FILE:${program}> --gtest_filter=${filter}
    --gtest_fail_if_no_test_selected)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT FOVEAL_TEST_DEVICE=${device} LABELS "${TEST_LABEL}")
endfunction()

set(on_any_device "ThreeSteps.*:Onnx.*:QwenSparse.*:Threads.*:Limits.*")
# These replace operator new, as the sanitizers do.
set(on_the_heap "Exhaustion.OfTheHost*:Growth.Decoding*")
foveal_unit_test(unit foveal_tests vulkan "-CpuCases.*:WgslTranslation.*:WebGpuEmbedding.*")
foveal_unit_test(webgpu foveal_tests webgpu "${on_any_device}:${on_the_heap}:WebGpuEmbedding.*")
foveal_unit_test(webgpu.translation foveal_tests cpu "WgslTranslation.*" LABEL turn-gpus)
set_tests_properties(webgpu.translation PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED")
# lavapipe compiles WGSL's kernels in half the time for its narrowest vectors.
set_property(TEST webgpu APPEND PROPERTY ENVIRONMENT LP_NATIVE_VECTOR_WIDTH=128)
foveal_unit_test(cpu foveal_tests cpu "${on_any_device}:${on_the_heap}:*/cpu_on_auto")
foveal_unit_test(cpu.kernels foveal_tests cpu "CpuCases.*-*/cpu_on_auto" LABEL wide SHARES 7)
foveal_unit_test(cpu.address address_tests cpu "${on_any_device}:Cpu.*:Fuzz.*" LABEL turn-sanitizers)
foveal_unit_test(cpu.address.cases address_tests cpu "CpuCases.*" LABEL turn-sanitizers SHARES 11)
foveal_unit_test(cpu.thread thread_tests cpu "${on_any_device}:Cpu.*:*/cpu_on_auto" LABEL turn-sanitizers SHARES 5)
set_tests_properties(cpu.address.cases cpu.thread PROPERTIES COST 20)  # The long ones start early.

# A slice of the sweep and of the decode steps is in CI.
add_test(NAME cpu.sweep COMMAND foveal_cli check --device cpu --kernel auto --sweep 16000 --seed 0)
foreach(device cpu vulkan webgpu)
  foveal_unit_test(${device}.steps foveal_tests ${device} "Growth.Decoding*" LABEL exhaustive)
  set_property(TEST ${device}.steps APPEND PROPERTY ENVIRONMENT FOVEAL_TEST_STEPS=100000)
  add_test(NAME ${device}.sweep.whole COMMAND foveal_cli check --device ${device} --kernel auto --sweep 1000000)
  set_tests_properties(${device}.sweep.whole PROPERTIES LABELS exhaustive TIMEOUT 7200)
endforeach()
set_property(TEST webgpu.steps webgpu.sweep.whole APPEND PROPERTY ENVIRONMENT LP_NATIVE_VECTOR_WIDTH=128)

include(CaseList.cmake)

# Preloaded, each is what dlopen finds under that name.
function(foveal_mock_library name soname)
  add_library(mock_${name} MODULE other_versions/${name}.c)
  target_include_directories(mock_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_options(mock_${name} PRIVATE LINKER:-soname,${soname})
  set_target_properties(mock_${name} PROPERTIES UNITY_BUILD OFF)
  foveal_warnings(mock_${name})
endfunction()
foveal_mock_library(wgpu libwgpu_native.so)
foveal_mock_library(vulkan libvulkan.so.1)
