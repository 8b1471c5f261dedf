# It gets ONNX Runtime's functions from the host that loads it, so it links only to Foveal.
add_library(foveal_onnxruntime MODULE)
foveal_sources(foveal_onnxruntime ${CMAKE_CURRENT_SOURCE_DIR})
foveal_carry_cxx_runtime(foveal_onnxruntime)
target_link_libraries(foveal_onnxruntime PRIVATE foveal::foveal foveal_uses_onnxruntime)
# One name on every system.
set_target_properties(foveal_onnxruntime PROPERTIES PREFIX lib)

if(LINUX)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  # It stays loaded, because tensors can outlive the environment that unloads it.
  target_link_options(foveal_onnxruntime PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  set_target_properties(foveal_onnxruntime PROPERTIES LINK_DEPENDS ${exports})
endif()

if(TARGET foveal_python)
  set_target_properties(foveal_onnxruntime PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/python/foveal>)
  add_dependencies(foveal_python foveal_onnxruntime)
endif()
