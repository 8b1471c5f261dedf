# Finds what the switches need. Each library becomes a target foveal_uses_NAME.
#
# All are used as headers alone. The first that is new enough is taken: the parent project's, the
# source archive's, the machine's. If one is missing a top-level build fetches them all, because the
# fetched headers share a folder and would hide those of the machine's other libraries.

function(foveal_header_says result header pattern)
  set(lines "")
  if(EXISTS ${header})
    file(STRINGS ${header} lines REGEX ${pattern} LIMIT_COUNT 1)
  endif()
  string(COMPARE NOTEQUAL "${lines}" "" ${result})
  return(PROPAGATE ${result})
endfunction()

# For foveal_find_library, whose arguments it sees.
function(foveal_has_wanted_headers result folder)
  foreach(pattern IN LISTS wanted_SAYS)
    foveal_header_says(is_new_enough ${folder}/${wanted_HEADER} ${pattern})
    if(NOT is_new_enough OR NOT EXISTS ${folder}/${wanted_BESIDE})
      set(${result} FALSE PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

function(foveal_parents_target result)
  foreach(target IN LISTS wanted_TARGETS)
    if(TARGET ${target})
      get_target_property(folders ${target} INTERFACE_INCLUDE_DIRECTORIES)
      string(REGEX REPLACE "\\$<BUILD_INTERFACE:([^>]*)>" "\\1" folders "${folders}")
      foreach(folder IN LISTS folders)
        set(suits TRUE)
        foveal_has_wanted_headers(suits ${folder})
        if(suits)
          set(${result} ${target} PARENT_SCOPE)
          return()
        endif()
      endforeach()
    endif()
  endforeach()
endfunction()

# HEADER has to match each pattern of SAYS. PACKAGE is the name in conda-forge and in the archive.
# ALONE is the macro under which the headers need no compiled library.
function(foveal_find_library name description)
  cmake_parse_arguments(PARSE_ARGV 2 wanted "" "HEADER;BESIDE;PACKAGE;ALONE" "SAYS;SUFFIXES;TARGETS")
  set(target foveal_uses_${name})
  if(NOT TARGET ${target})
    add_library(${target} INTERFACE IMPORTED)
  endif()
  set(parents "")
  foveal_parents_target(parents)
  if(parents)
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES ${parents})
    return()
  endif()
  set(where NAMES ${wanted_HEADER} PATH_SUFFIXES ${wanted_SUFFIXES} VALIDATOR foveal_has_wanted_headers NO_CACHE)
  list(TRANSFORM FOVEAL_FETCHED APPEND /include OUTPUT_VARIABLE fetched)
  set(foveal_folder foveal_folder-NOTFOUND)
  find_path(foveal_folder ${where} PATHS ${FOVEAL_BUNDLED_DIR}/${wanted_PACKAGE}/include ${fetched}
    NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  find_path(foveal_folder ${where})
  if(NOT foveal_folder)
    set(missing ${missing} "${description}" PARENT_SCOPE)
    return()
  endif()
  set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES ${foveal_folder}
    INTERFACE_COMPILE_DEFINITIONS "${wanted_ALONE}" FOVEAL_PACKAGE ${wanted_PACKAGE})
endfunction()

function(foveal_find_libraries)
  foveal_find_library(fmt "fmt 11.1" PACKAGE fmt TARGETS fmt::fmt fmt::fmt-header-only ALONE FMT_HEADER_ONLY
    HEADER fmt/base.h SAYS "define FMT_VERSION (110[1-9]|1[2-9][0-9][0-9]|[2-9][0-9][0-9][0-9])[0-9][0-9]")
  foveal_find_library(json "nlohmann_json 3.11" PACKAGE nlohmann_json TARGETS nlohmann_json::nlohmann_json
    HEADER nlohmann/json.hpp SAYS "version 3\\.1[1-9]")
  if(FOVEAL_BUILD_CPU)
    foveal_find_library(hwy "hwy 1.4" PACKAGE libhwy TARGETS hwy::hwy hwy ALONE HWY_HEADER_ONLY
      HEADER hwy/base.h SAYS "define HWY_MINOR ([4-9]|[1-9][0-9])")
  endif()
  if(FOVEAL_BUILD_VULKAN)
    foveal_find_library(vulkan "Vulkan's headers 1.4.311" PACKAGE libvulkan-headers TARGETS Vulkan::Headers
      HEADER vulkan/vulkan_core.h BESIDE vulkan/vulkan_raii.hpp SAYS "define VK_KHR_shader_bfloat16 ")
    foveal_find_library(vma "Vulkan Memory Allocator 3.1" PACKAGE vulkan-memory-allocator
      HEADER vk_mem_alloc.h SUFFIXES vma SAYS "<b>Version 3\\.[1-9]")
  endif()
  if(FOVEAL_BUILD_WEBGPU)
    # The header states no version, so the release is known by two of its names.
    foveal_find_library(wgpu "wgpu-native 27's headers" PACKAGE wgpu-native
      HEADER wgpu.h SUFFIXES webgpu SAYS WGPUDx12SwapchainKind WGPUPushConstantRange)
  endif()
  if(FOVEAL_BUILD_CLI)
    foveal_find_library(cli11 "CLI11 2.4" PACKAGE cli11
      HEADER CLI/Version.hpp SAYS "define CLI11_VERSION \"2\\.([4-9]|[1-9][0-9])")
  endif()
  if(FOVEAL_BUILD_ONNXRUNTIME)
    foveal_find_library(onnxruntime "ONNX Runtime 1.24's headers" PACKAGE onnxruntime-cpp
      HEADER onnxruntime_c_api.h SUFFIXES onnxruntime onnxruntime/core/session
      SAYS "define ORT_API_VERSION (2[4-9]|[3-9][0-9])")
  endif()
  return(PROPAGATE missing)
endfunction()

include(${CMAKE_CURRENT_LIST_DIR}/ShaderTools.cmake)

set(missing "")
foveal_find_libraries()
foveal_find_shader_tools()
if(missing AND NOT EXISTS "${FOVEAL_FETCHED}")
  foveal_fetch(build "${missing}")
  set(missing "")
  foveal_find_libraries()
  foveal_find_shader_tools()
endif()
if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "${FOVEAL_FETCHED} lacks ${missing}. Configure a new build folder.")
endif()

find_package(Threads REQUIRED)
if(FOVEAL_BUILD_WEBGPU)
  # It is opened at run time. If there is one, an installation carries it.
  find_library(FOVEAL_WGPU_LIBRARY wgpu_native HINTS ${FOVEAL_FETCHED} PATH_SUFFIXES lib)
endif()
