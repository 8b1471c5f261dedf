# Other projects' work that goes into an installation: a library to copy, and licence texts. Only
# what came from a conda package or a source archive is carried. The rest is the builder's to provide.
include(${CMAKE_CURRENT_LIST_DIR}/Licenses.cmake)

set(gathered_libraries ${PROJECT_BINARY_DIR}/carried/libraries)
set(gathered_licenses ${PROJECT_BINARY_DIR}/carried/licenses)
file(MAKE_DIRECTORY ${gathered_libraries})
configure_file(${PROJECT_SOURCE_DIR}/LICENSE ${gathered_licenses}/foveal/LICENSE COPYONLY)

# As one file under the name that is asked for at run time, since a wheel cannot hold links.
foveal_conda_record(record wgpu-native "${FOVEAL_WGPU_LIBRARY}")
if(FOVEAL_BUILD_WEBGPU AND record)
  cmake_path(GET FOVEAL_WGPU_LIBRARY FILENAME name)
  file(REAL_PATH ${FOVEAL_WGPU_LIBRARY} file)
  configure_file(${file} ${gathered_libraries}/${name} COPYONLY)
endif()

get_directory_property(libraries IMPORTED_TARGETS)
foreach(library IN LISTS libraries)
  get_target_property(package ${library} FOVEAL_PACKAGE)
  get_target_property(folder ${library} INTERFACE_INCLUDE_DIRECTORIES)
  if(EXISTS ${FOVEAL_BUNDLED_DIR}/${package}/licenses)
    file(COPY ${FOVEAL_BUNDLED_DIR}/${package}/licenses/ DESTINATION ${gathered_licenses}/${package})
  elseif(package)
    foveal_gather_licenses(${package} "${folder}")
  endif()
  if(package STREQUAL wgpu-native)
    foveal_gather_licenses(webgpu-headers "${folder}")
  endif()
endforeach()
