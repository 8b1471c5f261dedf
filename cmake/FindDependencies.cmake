# Looks for the tools and libraries that the build needs. Lists those that are absent or too old in
# `missing`, and the cache entries that it fills in `search_results`.

set(missing "")
set(search_results "")

macro(foveal_require result description)
  list(APPEND search_results ${result})
  if(NOT ${result})
    list(APPEND missing "${description}")
  endif()
endmacro()

macro(foveal_require_package name version)
  find_package(${name} ${version} CONFIG QUIET)
  foveal_require(${name}_DIR "${name} ${version}")
endmacro()

function(foveal_reject_unless_it_runs accepted)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${accepted} FALSE PARENT_SCOPE)
  endif()
endfunction()

function(foveal_reject_unless_it_says accepted header pattern)
  file(STRINGS ${header} lines REGEX ${pattern})
  if(NOT lines)
    set(${accepted} FALSE PARENT_SCOPE)
  endif()
endfunction()

set(matrices_module ${PROJECT_BINARY_DIR}/CMakeFiles/matrices.spv)

function(foveal_compiles_matrices accepted glslang)
  foveal_reject_unless_it_runs(${accepted} ${glslang} --target-env vulkan1.2 -o ${matrices_module}
    ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/survey/matrices.comp)
  return(PROPAGATE ${accepted})
endfunction()

function(foveal_optimizes_matrices accepted spirv_opt)
  if(EXISTS ${matrices_module})
    foveal_reject_unless_it_runs(${accepted} ${spirv_opt} -O --target-env=vulkan1.2 ${matrices_module} -o -)
  endif()
  return(PROPAGATE ${accepted})
endfunction()

function(foveal_is_vma_3 accepted folder)
  foveal_reject_unless_it_says(${accepted} ${folder}/vk_mem_alloc.h "<b>Version 3\\.[1-9]")
  return(PROPAGATE ${accepted})
endfunction()

# The header states no version, so the release is known by two of its names.
function(foveal_is_wgpu_27 accepted folder)
  foveal_reject_unless_it_says(${accepted} ${folder}/wgpu.h WGPUDx12SwapchainKind)
  foveal_reject_unless_it_says(${accepted} ${folder}/wgpu.h WGPUPushConstantRange)
  return(PROPAGATE ${accepted})
endfunction()

function(foveal_takes_plugins accepted folder)
  foveal_reject_unless_it_says(${accepted} ${folder}/onnxruntime_c_api.h
    "define ORT_API_VERSION (2[4-9]|[3-9][0-9])")
  return(PROPAGATE ${accepted})
endfunction()

find_program(GLSLANG NAMES glslang glslangValidator VALIDATOR foveal_compiles_matrices)
foveal_require(GLSLANG "glslang with cooperative matrices and bfloat16")
find_program(SPIRV_OPT spirv-opt VALIDATOR foveal_optimizes_matrices)
foveal_require(SPIRV_OPT "spirv-opt with cooperative matrices and bfloat16")

foveal_require_package(VulkanHeaders 1.4.311)
foveal_require_package(hwy 1.4)
foveal_require_package(CLI11 2.4)
foveal_require_package(nlohmann_json 3.11)

find_path(FMT_INCLUDE_DIR fmt/base.h)
foveal_require(FMT_INCLUDE_DIR "fmt 11")
find_path(VMA_INCLUDE_DIR vk_mem_alloc.h PATH_SUFFIXES vma VALIDATOR foveal_is_vma_3)
foveal_require(VMA_INCLUDE_DIR "Vulkan Memory Allocator 3.1")
find_path(WGPU_INCLUDE_DIR wgpu.h PATH_SUFFIXES webgpu VALIDATOR foveal_is_wgpu_27)
foveal_require(WGPU_INCLUDE_DIR "wgpu-native 27's headers")
find_library(WGPU_LIBRARY wgpu_native)
foveal_require(WGPU_LIBRARY "wgpu-native 27's library")

if(FOVEAL_BUILD_ONNXRUNTIME)
  find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session
    VALIDATOR foveal_takes_plugins)
  foveal_require(ONNXRUNTIME_INCLUDE_DIR "ONNX Runtime 1.24's headers (or set FOVEAL_BUILD_ONNXRUNTIME=OFF)")
endif()
