add_executable(demo demo.cpp)
target_link_libraries(demo PRIVATE foveal_files)
foveal_warnings(demo)
foveal_carry_cxx_runtime(demo)
add_test(NAME example.demo COMMAND demo ${PROJECT_SOURCE_DIR}/samples/smollm2_layer.safetensors)

# These use the library as any program would.
function(foveal_example source expected_output)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE foveal::foveal)
  foveal_warnings(${name})
  add_test(NAME example.${name} COMMAND ${name})
  set_tests_properties(example.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected_output}")
endfunction()

foveal_example(first.cpp "1.000 2.000 2.340 3.340")
foveal_example(three_steps.c "10 keys: 4.5\n100 keys: 49.5\n1000 keys: 499.5")
