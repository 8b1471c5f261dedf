add_executable(demo demo.cpp)
target_link_libraries(demo PRIVATE foveal_files)
foveal_warnings(demo)
foveal_carry_cxx_runtime(demo)
add_test(NAME example.demo COMMAND demo ${PROJECT_SOURCE_DIR}/samples/smollm2_layer.safetensors)

add_library(example_engine STATIC engine.c)
target_include_directories(example_engine INTERFACE .)
target_link_libraries(example_engine PUBLIC Vulkan::Loader foveal_uses_vulkan)
foveal_warnings(example_engine)

# These use the library as any program would.
function(foveal_example source expected_output)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE foveal::foveal)
  foveal_warnings(${name})
  add_test(NAME example.${name} COMMAND ${CMAKE_COMMAND}
    -DPROGRAM=$<TARGET_FILE:${name}> "-DEXPECTED=${expected_output}" -P ${CMAKE_CURRENT_SOURCE_DIR}/Expect.cmake)
endfunction()

foveal_example(first.cpp "1.000 2.000 2.340 3.340")
foveal_example(generate.cpp "generated: 1 4 5 9 2 6 3 1\nrolled back, then: 2 6 3 1")
foveal_example(shared_prefix.cpp "4 requests agree with attention over their whole text")
foveal_example(embedded.c "token 9: 4.5 104.5 204.5 304.5\ntoken 99: 49.5 149.5 249.5 349.5\n21 keys: 310.0")
target_link_libraries(embedded PRIVATE example_engine)
foveal_example(three_steps.c "10 keys: 4.5\n100 keys: 49.5\n1000 keys: 499.5")
foveal_example(embedded_webgpu.c "10 keys: 4.5\n100 keys: 49.5\n1000 keys: 499.5")
target_link_libraries(embedded_webgpu PRIVATE wgpu_native)

# The Python tests run it, as they have a model.
if(TARGET foveal_onnxruntime)
  find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)
  add_executable(onnxruntime_host onnxruntime_host.cpp)
  target_link_libraries(onnxruntime_host PRIVATE ${ONNXRUNTIME_LIBRARY} foveal_uses_onnxruntime)
  foveal_warnings(onnxruntime_host)
endif()
