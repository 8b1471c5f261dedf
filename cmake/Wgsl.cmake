# Embeds the WGSL sources as wgsl_files.inc, and the parameter blocks as one more of them.

function(foveal_embed_wgsl target)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/wgsl)
  set(parameters ${root}/src/plan/interface/parameters.inc)
  set(script ${root}/cmake/WriteWgsl.cmake)
  file(GLOB_RECURSE shaders CONFIGURE_DEPENDS ${root}/src/wgsl/shaders/*.wgsl)
  add_custom_command(
    OUTPUT ${folder}/wgsl_files.inc
    COMMAND ${CMAKE_COMMAND} -DSHADERS=${root}/src/wgsl/shaders -DPARAMETERS=${parameters}
            -DOUTPUT=${folder}/wgsl_files.inc -P ${script}
    DEPENDS ${shaders} ${parameters} ${script}
    COMMENT "Embedding WGSL"
    VERBATIM)
  add_custom_target(${target}_text DEPENDS ${folder}/wgsl_files.inc)
  add_dependencies(${target} ${target}_text)
  target_include_directories(${target} PRIVATE ${folder})
endfunction()
