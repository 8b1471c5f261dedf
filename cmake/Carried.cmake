# Other projects' work that goes into an installation: libraries to copy, and licence texts.
# Only what came from a conda package is carried. Anything else is the builder's to provide.

# Sets `record` to conda's description of the package that holds a path, or to nothing.
function(foveal_conda_record record package path)
  set(${record} "" PARENT_SCOPE)
  string(REGEX REPLACE "^(.*)/(include|lib|share)(/.*)?$" "\\1" prefix "${path}")
  file(GLOB records ${prefix}/conda-meta/${package}-[0-9]*.json)
  if(records)
    file(READ ${records} text)
    set(${record} "${text}" PARENT_SCOPE)
  endif()
endfunction()

# conda leaves these in its cache, which can be emptied, so the build folder keeps a copy.
function(foveal_gather_licenses package path)
  foveal_conda_record(record ${package} "${path}")
  if(NOT record)
    return()
  endif()
  string(JSON unpacked GET "${record}" extracted_package_dir)
  if(EXISTS ${unpacked}/info/licenses)
    # build-ci holds those of ONNX Runtime's library, of which only the headers are used.
    file(COPY ${unpacked}/info/licenses/ DESTINATION ${gathered_licenses}/${package} PATTERN build-ci EXCLUDE)
  elseif(NOT EXISTS ${gathered_licenses}/${package})
    message(WARNING "An installation will lack the licence of ${package}, because ${unpacked} is gone.")
  endif()
endfunction()

# As one file under the name that is asked for at run time, since a wheel cannot hold links.
function(foveal_gather_library package path name)
  foveal_conda_record(record ${package} "${path}")
  if(record)
    file(REAL_PATH ${path} file)
    configure_file(${file} ${gathered_libraries}/${name} COPYONLY)
  endif()
  foveal_gather_licenses(${package} "${path}")
endfunction()

set(gathered_libraries ${PROJECT_BINARY_DIR}/carried/libraries)
set(gathered_licenses ${PROJECT_BINARY_DIR}/carried/licenses)
file(MAKE_DIRECTORY ${gathered_libraries})
configure_file(${PROJECT_SOURCE_DIR}/LICENSE ${gathered_licenses}/foveal/LICENSE COPYONLY)

get_target_property(hwy_soname hwy::hwy IMPORTED_SONAME_RELEASE)
if(hwy_soname)
  get_target_property(hwy_library hwy::hwy IMPORTED_LOCATION_RELEASE)
  cmake_path(GET hwy_soname FILENAME hwy_soname)
  foveal_gather_library(libhwy ${hwy_library} ${hwy_soname})
endif()
cmake_path(GET WGPU_LIBRARY FILENAME wgpu_name)
foveal_gather_library(wgpu-native ${WGPU_LIBRARY} ${wgpu_name})

# These are compiled in.
foveal_gather_licenses(cli11 "${CLI11_DIR}")
foveal_gather_licenses(fmt "${FMT_INCLUDE_DIR}")
foveal_gather_licenses(libvulkan-headers "${VulkanHeaders_DIR}")
foveal_gather_licenses(nlohmann_json "${nlohmann_json_DIR}")
foveal_gather_licenses(onnxruntime-cpp "${ONNXRUNTIME_INCLUDE_DIR}")
foveal_gather_licenses(vulkan-memory-allocator "${VMA_INCLUDE_DIR}")
foveal_gather_licenses(webgpu-headers "${WGPU_INCLUDE_DIR}")
