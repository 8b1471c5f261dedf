# The case list on each API, kernel and kind of device.
#
# lavapipe takes seconds over each pipeline, and all of this would take it over an hour. So a run that
# has SHARES takes one of them in the wide suite, another with each commit, and the whole list in the
# exhaustive one.

# ON is vulkan, wgpu, dawn, or a GPU of tests/emulation.
function(foveal_check_test name)
  cmake_parse_arguments(PARSE_ARGV 1 TEST "" "ON;LABEL;LANES;SHARES" "")
  set(arguments ${TEST_UNPARSED_ARGUMENTS})
  if(TEST_SHARES)
    set(same ON ${TEST_ON} LANES ${TEST_LANES} ${arguments})
    foveal_check_test(${name}.whole ${same} LABEL exhaustive)
    set(wrapper ${take_share} ${TEST_SHARES})
    if(NOT TEST_LABEL)
      set(TEST_LABEL wide)
    endif()
    foveal_check_test(${name} ${same} --share SHARE LABEL ${TEST_LABEL})
    return()
  endif()
  if(TEST_ON STREQUAL vulkan)
    set(command $<TARGET_FILE:foveal_cli> check --device vulkan)
  elseif(TEST_ON STREQUAL wgpu)
    set(command $<TARGET_FILE:foveal_cli> check --device webgpu)
  elseif(NOT TEST_ON STREQUAL dawn)
    set(command ${CMAKE_COMMAND} -E env FOVEAL_EMULATED_GPU=${TEST_ON} $<TARGET_FILE:foveal_emulated> check --device vulkan)
  else()
    set(command node ${node_arguments} ${PROJECT_SOURCE_DIR}/js/tools/foveal.mjs check)
  endif()
  add_test(NAME ${TEST_ON}.${name} COMMAND ${wrapper} ${command} ${arguments})
  # lavapipe's subgroups are as wide as its vectors. Other drivers ignore this.
  math(EXPR bits "32 * ${TEST_LANES}")
  set_tests_properties(${TEST_ON}.${name} PROPERTIES
    LABELS "${TEST_LABEL}" COST 10 ENVIRONMENT LP_NATIVE_VECTOR_WIDTH=${bits})
endfunction()

# On the kernels that the planner picks, the calls to Vulkan are validated. A forced kernel does not
# change them. The quick tests take the known faults, and the wide suite a share of the rest.
set(usual ON vulkan LANES 8)
set(planned ${usual} --validate --kernel auto --random 2)
foveal_check_test(faults ${planned} --filter fault/ --filter merge/)
set_tests_properties(vulkan.faults PROPERTIES COST 30)  # The longest starts first.
foveal_check_test(planned ${planned} --skip fault/ --skip merge/ SHARES 13)

# Checking a shader's code takes the validation layer as long as lavapipe takes to compile it, so ./dev
# turns that off. Here it is on, for every shader.
foveal_check_test(shaders ${usual} --validate --filter option/key-splits --filter merge/one-part
  --filter append/packed-qkv --filter pool/in-steps --filter select/wide-ranges)
set_property(TEST vulkan.shaders APPEND PROPERTY ENVIRONMENT VK_LAYER_CHECK_SHADERS=true)

foreach(kernel prefill_matrix prefill_matrix_tall prefill_matrix_shared prefill_tiled decode_matrix decode_tiled)
  foveal_check_test(${kernel} ${usual} --random 0 --kernel ${kernel} SHARES 47)
endforeach()
foveal_check_test(decode_subgroup ON vulkan LANES 16 --random 0 --kernel decode_subgroup SHARES 47)
foveal_check_test(random ${usual} --filter random --random 24 --seed 100 SHARES 23)
# At these widths lavapipe has no matrices.
foveal_check_test(subgroups-of-4 ON vulkan LANES 4 --random 6 SHARES 53)
foveal_check_test(subgroups-of-16 ON vulkan LANES 16 --random 6 SHARES 67)
set(tiled --kernel prefill_tiled --kernel decode_tiled)
foveal_check_test(least-device ${usual} --random 6 --kernel auto ${tiled}
  --without subgroups --max-shared-bytes 16384 --max-workgroup-threads 128 SHARES 59)

set(transposed --random 6 --kernel prefill_matrix --kernel decode_matrix LABEL turn-gpus)
foveal_check_test(matrices ON narrow-rdna3 LANES 16 ${transposed} SHARES 71)
foveal_check_test(matrices ON narrow-rdna4 LANES 16 ${transposed} SHARES 73)
foveal_check_test(matrices ON xe2 LANES 16 ${transposed} SHARES 79)
foveal_check_test(matrices ON arc-a LANES 8 ${transposed} SHARES 83)
foveal_check_test(unknown-lanes ON arc-a LANES 8 --without lane-layout --random 6 --kernel prefill_matrix_shared
  LABEL turn-gpus SHARES 89)
foveal_check_test(dot2 ON rdna2 LANES 8 --without matrices --random 6 --kernel prefill_dot2 LABEL turn-gpus SHARES 19)
foveal_check_test(matrices ON truncating LANES 8 --kernel auto --random 6 LABEL turn-gpus SHARES 61)
foveal_check_test(ranges ON adreno LANES 4 --kernel auto --filter cache/int8-ranges LABEL turn-gpus)
foveal_check_test(flushing ON adreno LANES 4 --kernel auto --random 6 LABEL turn-gpus SHARES 67)

set(defaults --without subgroups --without higher-limits)
foveal_check_test(bindings ON wgpu LANES 4 ${defaults} --kernel auto --filter binding-limit --filter small-device
  --filter one-arena --filter unrolled-loops)
foveal_check_test(default-limits ON wgpu LANES 4 ${defaults} --kernel auto --random 6 SHARES 31)
foveal_check_test(tiled ON wgpu LANES 4 --kernel auto ${tiled} --random 6 SHARES 61)
foveal_check_test(least-device ON wgpu LANES 4 ${defaults} --kernel auto ${tiled} --max-workgroup-threads 128
  --random 6 SHARES 71)
foveal_check_test(default-limits ON dawn LANES 4 ${defaults} --kernel auto --random 6 SHARES 53)
foveal_check_test(prefill_matrix ON dawn LANES 8 --kernel prefill_matrix_shared --random 6 SHARES 59)
foveal_check_test(decode_matrix ON dawn LANES 8 --kernel decode_matrix --random 6 SHARES 59)
foveal_check_test(decode_subgroup ON dawn LANES 16 --kernel decode_subgroup --random 6 SHARES 53)
set(node_arguments --import ${PROJECT_SOURCE_DIR}/js/test/f32_matrices.mjs)
foveal_check_test(f32-matrices ON dawn LANES 8 --kernel prefill_matrix_shared --kernel decode_matrix
  --filter causal-corner --filter bf16-outside-f16 --filter small-device LABEL wide)
