find_package(GTest CONFIG REQUIRED)

add_library(test_objects OBJECT)
foveal_sources(test_objects .)
target_link_libraries(test_objects PUBLIC foveal_internal GTest::gtest_main)
target_include_directories(test_objects PUBLIC .)
if(NOT MSVC)
  target_compile_options(test_objects PUBLIC -O0)
endif()

add_executable(foveal_tests)
foveal_sources(foveal_tests vulkan)
target_link_libraries(foveal_tests PRIVATE test_objects example_engine)

add_library(no_loader MODULE)
foveal_sources(no_loader no_loader)

add_custom_target(sanitized_tests)
foreach(sanitizer address thread)
  add_executable(${sanitizer}_tests EXCLUDE_FROM_ALL)
  target_link_libraries(${sanitizer}_tests PRIVATE foveal_${sanitizer}_sanitized test_objects)
  add_dependencies(sanitized_tests ${sanitizer}_tests)
endforeach()

function(foveal_unit_test name program device filter)
  cmake_parse_arguments(PARSE_ARGV 4 TEST "" "LABEL" "")
  add_test(NAME ${name} COMMAND ${program} --gtest_filter=${filter} --gtest_fail_if_no_test_selected)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT FOVEAL_TEST_DEVICE=${device} LABELS "${TEST_LABEL}")
endfunction()

set(on_any_device "ThreeSteps.*:Onnx.*:QwenSparse.*")
foveal_unit_test(unit foveal_tests vulkan "-CpuCases.*")
foveal_unit_test(cpu foveal_tests cpu "${on_any_device}:*/cpu_on_auto")
foveal_unit_test(cpu.kernels foveal_tests cpu "CpuCases.*_tiled" LABEL wide)
foveal_unit_test(cpu.address address_tests cpu "${on_any_device}:Cpu.*:*_on_auto" LABEL wide)
foveal_unit_test(cpu.thread thread_tests cpu "${on_any_device}:Cpu.*:*/cpu_on_auto" LABEL wide)

# The case list, on the best Vulkan device, under the validation layer.
function(foveal_check_test name)
  cmake_parse_arguments(PARSE_ARGV 1 TEST "" "LABEL;LANES" "")
  add_test(NAME check.${name} COMMAND foveal_cli check --device vulkan --validate ${TEST_UNPARSED_ARGUMENTS})
  set_tests_properties(check.${name} PROPERTIES LABELS "${TEST_LABEL}" COST 10)
  if(TEST_LANES)
    # lavapipe's subgroups are as wide as its vectors. Other drivers ignore this.
    math(EXPR bits "32 * ${TEST_LANES}")
    set_tests_properties(check.${name} PROPERTIES ENVIRONMENT LP_NATIVE_VECTOR_WIDTH=${bits})
  endif()
endfunction()

# lavapipe takes seconds over each pipeline. So the quick tests run the list on the kernels that the
# planner picks, in parts for two cores, and only the options on each kernel in turn.
foveal_check_test(faults --kernel auto --filter fault/ --filter merge/ LANES 8)
foveal_check_test(others --kernel auto --random 2 --filter dtypes/ --filter strides/ --filter sizes/ --filter append/ --filter cache/
  --filter batch/ --filter random/ LANES 8)
foveal_check_test(sparse --kernel auto --filter blocks/ --filter indices/ --filter pool/ --filter select/
  --filter top-k/ LANES 8)
foveal_check_test(options --filter option/ LANES 8)

foreach(kernel prefill_matrix prefill_matrix_shared prefill_tiled decode_matrix decode_tiled)
  foveal_check_test(${kernel} --kernel ${kernel} --random 0 LANES 8 LABEL wide)
endforeach()
# At these widths, the fault and the random cases stand for the sparse walks.
foreach(lanes 4 16)
  foveal_check_test(subgroups-of-${lanes} --random 6 --skip blocks/ --skip indices/ LANES ${lanes} LABEL wide)
endforeach()
foveal_check_test(least-device --random 6 --kernel auto --kernel prefill_tiled --kernel decode_tiled
  --without matrices --max-shared-bytes 16384 --max-workgroup-threads 128 LANES 8 LABEL wide)
foveal_check_test(random --filter random --random 24 --seed 100 LANES 8 LABEL wide)
# The longest start first, or one core would finish long after the other.
set_tests_properties(check.subgroups-of-16 PROPERTIES COST 30)
set_tests_properties(check.subgroups-of-4 check.least-device check.random PROPERTIES COST 20)
