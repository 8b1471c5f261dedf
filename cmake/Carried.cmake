# Other projects' work that goes into an installation: libraries to copy, and licence texts.
# Only what came from a conda package is carried. Anything else is the builder's to provide.
include(${CMAKE_CURRENT_LIST_DIR}/Licenses.cmake)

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
