# Finds glslang and spirv-opt, unless a source archive has the shaders compiled. Adds to `missing`.

set(matrices_module ${PROJECT_BINARY_DIR}/CMakeFiles/matrices.spv)

function(foveal_reject_unless_it_runs accepted)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${accepted} FALSE PARENT_SCOPE)
  endif()
endfunction()

function(foveal_compiles_matrices accepted glslang)
  foveal_reject_unless_it_runs(${accepted} ${glslang} --spirv-val --target-env vulkan1.2 -o ${matrices_module}
    ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/survey/matrices.comp)
  return(PROPAGATE ${accepted})
endfunction()

function(foveal_optimizes_matrices accepted spirv_opt)
  if(EXISTS ${matrices_module})
    foveal_reject_unless_it_runs(${accepted} ${spirv_opt} -O --target-env=vulkan1.2 ${matrices_module} -o -)
  endif()
  return(PROPAGATE ${accepted})
endfunction()

function(foveal_find_shader_tools)
  if(NOT FOVEAL_BUILD_VULKAN OR EXISTS ${FOVEAL_BUNDLED_DIR}/spirv)
    return()
  endif()
  set(where HINTS ${FOVEAL_FETCHED} PATH_SUFFIXES bin)
  find_program(FOVEAL_GLSLANG NAMES glslang glslangValidator ${where} VALIDATOR foveal_compiles_matrices)
  find_program(FOVEAL_SPIRV_OPT spirv-opt ${where} VALIDATOR foveal_optimizes_matrices)
  if(NOT FOVEAL_GLSLANG)
    list(APPEND missing "glslang with cooperative matrices, bfloat16 and mixed dot products")
  endif()
  if(NOT FOVEAL_SPIRV_OPT)
    list(APPEND missing "spirv-opt with cooperative matrices, bfloat16 and mixed dot products")
  endif()
  if(missing)  # So that the fetched ones are found instead.
    unset(FOVEAL_GLSLANG CACHE)
    unset(FOVEAL_SPIRV_OPT CACHE)
  endif()
  return(PROPAGATE missing)
endfunction()
