find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3 CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/foveal)

# With a domain of its own, nanobind's settings here reach no other package. With its back end
# in a package of its own, one module serves every Python.
nanobind_add_module(_native BACKEND_MODULE nanobind_backend NB_DOMAIN foveal NB_SUPPRESS_WARNINGS native/module.cpp)
foveal_sources(_native native)
target_link_libraries(_native PRIVATE foveal::foveal)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)
foveal_carry_cxx_runtime(_native)

# Links, so that an edit shows at once.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/foveal
  foveal/*.py foveal/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/foveal/${source} ${package}/${source} SYMBOLIC COPY_ON_ERROR)
endforeach()
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/foveal ${package}/bin/foveal SYMBOLIC RESULT needs_privileges)

# Both are compiled in. The hash map's licence is shipped only as the comment that opens its header.
file(GLOB_RECURSE nanobind_license ${NB_DIR}-${nanobind_VERSION}.dist-info/LICENSE)
file(COPY ${nanobind_license} DESTINATION licenses/nanobind)
if(EXISTS ${NB_DIR}/ext/robin_map)
  file(READ ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h header)
  string(FIND "${header}" "#ifndef" end)
  string(SUBSTRING "${header}" 0 ${end} robin_map_license)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/licenses/robin_map/LICENSE "${robin_map_license}")
endif()

if(WIN32)
  add_custom_command(TARGET _native POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:foveal> ${package})
endif()
nanobind_add_stub(foveal_python_stub MODULE _native OUTPUT ${package}/_native.pyi PYTHON_PATH ${package}
  DEPENDS _native)

add_custom_target(foveal_python DEPENDS _native foveal_python_stub)
