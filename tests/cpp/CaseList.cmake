# The case list on each API, kernel and kind of device, with every validation message an error.
#
# lavapipe takes seconds over each pipeline, and all of this would take it over an hour. So a run that
# has a SHARE takes only that part of the list in the wide suite, and the whole in the exhaustive one.

# ON is vulkan, wgpu or dawn.
function(foveal_check_test name)
  cmake_parse_arguments(PARSE_ARGV 1 TEST "" "ON;LABEL;LANES;SHARE" "")
  set(arguments ${TEST_UNPARSED_ARGUMENTS})
  if(TEST_SHARE)
    set(same ON ${TEST_ON} LANES ${TEST_LANES} ${arguments})
    foveal_check_test(${name} ${same} --share ${TEST_SHARE} LABEL wide)
    foveal_check_test(${name}.whole ${same} LABEL exhaustive)
    return()
  endif()
  if(TEST_ON STREQUAL vulkan)
    set(command foveal_cli check --device vulkan --validate)
  elseif(TEST_ON STREQUAL wgpu)
    set(command foveal_cli check --device webgpu)
  else()
    set(command node ${node_arguments} ${PROJECT_SOURCE_DIR}/js/tools/foveal.mjs check)
  endif()
  add_test(NAME ${TEST_ON}.${name} COMMAND ${command} ${arguments})
  # lavapipe's subgroups are as wide as its vectors. Other drivers ignore this.
  math(EXPR bits "32 * ${TEST_LANES}")
  set_tests_properties(${TEST_ON}.${name} PROPERTIES
    LABELS "${TEST_LABEL}" COST 10 ENVIRONMENT LP_NATIVE_VECTOR_WIDTH=${bits})
endfunction()

# The quick tests run the list on the kernels that the planner picks, in parts for two cores, and only
# the options on each kernel in turn.
set(usual ON vulkan LANES 8)
foveal_check_test(faults ${usual} --kernel auto --filter fault/ --filter merge/)
foveal_check_test(others ${usual} --kernel auto --random 2 --filter dtypes/ --filter strides/ --filter sizes/
  --filter append/ --filter cache/ --filter batch/ --filter random/)
foveal_check_test(sparse ${usual} --kernel auto --filter blocks/ --filter indices/ --filter pool/ --filter select/
  --filter top-k/)
foveal_check_test(options ${usual} --filter option/)

set(forced ${usual} --random 0 --kernel)
foveal_check_test(prefill_matrix ${forced} prefill_matrix SHARE 1/3)
foveal_check_test(prefill_matrix_tall ${forced} prefill_matrix_tall SHARE 2/3)
foveal_check_test(prefill_matrix_shared ${forced} prefill_matrix_shared SHARE 3/3)
foveal_check_test(prefill_tiled ${forced} prefill_tiled SHARE 1/3)
foveal_check_test(decode_matrix ${forced} decode_matrix SHARE 2/3)
foveal_check_test(decode_tiled ${forced} decode_tiled SHARE 3/3)
foveal_check_test(random ${usual} --filter random --random 24 --seed 100 SHARE 1/3)
# At these widths lavapipe has no matrices, and the other kernels use no subgroups.
foveal_check_test(subgroups-of-4 ON vulkan LANES 4 --random 6 SHARE 1/7)
foveal_check_test(subgroups-of-16 ON vulkan LANES 16 --random 6 SHARE 2/11)
foveal_check_test(least-device ${usual} --random 6 --kernel auto --kernel prefill_tiled --kernel decode_tiled
  --without matrices --max-shared-bytes 16384 --max-workgroup-threads 128 SHARE 3/7)

set(tiled --kernel prefill_tiled --kernel decode_tiled)
set(defaults --without matrices --without higher-limits)
foveal_check_test(bindings ON wgpu LANES 4 ${defaults} --kernel auto --filter binding-limit --filter small-device
  --filter one-arena --filter unrolled-loops)
foveal_check_test(default-limits ON wgpu LANES 4 ${defaults} --kernel auto --random 6 SHARE 1/2)
foveal_check_test(tiled ON wgpu LANES 4 ${tiled} --random 6 SHARE 4/11)
foveal_check_test(least-device ON wgpu LANES 4 ${defaults} ${tiled} --max-workgroup-threads 128 --random 6 SHARE 5/23)
foveal_check_test(default-limits ON dawn LANES 4 ${defaults} --kernel auto --random 6 SHARE 6/13)
foveal_check_test(prefill_matrix ON dawn LANES 8 --kernel prefill_matrix_shared --random 6 SHARE 1/13)
foveal_check_test(decode_matrix ON dawn LANES 8 --kernel decode_matrix --random 6 SHARE 5/17)
foveal_check_test(decode_subgroup ON dawn LANES 16 --kernel decode_subgroup --random 6 SHARE 3/17)
set(node_arguments --import ${PROJECT_SOURCE_DIR}/js/test/f32_matrices.mjs)
foveal_check_test(f32-matrices ON dawn LANES 8 --kernel prefill_matrix_shared --kernel decode_matrix
  --filter causal-corner --filter bf16-outside-f16 --filter small-device LABEL wide)
# The longest starts first, or one core would finish long after the other.
set_tests_properties(wgpu.default-limits PROPERTIES COST 30)
