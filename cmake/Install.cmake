# What `cmake --install` and the wheel hold. The wheel is the component `python`, whose package folder
# is laid out like a prefix, so that one set of relative RPATHs serves both.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/Carried.cmake)

# Relative even if they were given whole, so that a prefix can be moved.
file(RELATIVE_PATH bin_folder ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_BINDIR})
file(RELATIVE_PATH lib_folder ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH include_folder ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" prefix_from_pkgconfig ${prefix_from_pkgconfig})

add_custom_target(foveal_installed)

# The RPATH also serves the libraries that are opened at run time.
function(foveal_search_in target)
  set(own_folder $ORIGIN)
  if(APPLE)
    set(own_folder @loader_path)
  endif()
  list(TRANSFORM ARGN PREPEND ${own_folder}/ OUTPUT_VARIABLE rpath)
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${rpath})
endfunction()

function(foveal_install target folder)
  cmake_parse_arguments(PARSE_ARGV 2 given "IN_WHEEL" "" "")
  if(given_IN_WHEEL)
    set(component ${in_wheel})
    install(TARGETS ${target} RUNTIME DESTINATION ${folder} ${component}
                              LIBRARY DESTINATION ${folder} ${component} NAMELINK_SKIP)
  else()
    install(TARGETS ${target} ${given_UNPARSED_ARGUMENTS} RUNTIME DESTINATION ${bin_folder}
      LIBRARY DESTINATION ${folder} ARCHIVE DESTINATION ${folder})
  endif()
  add_dependencies(foveal_installed ${target})
  get_target_property(type ${target} TYPE)
  if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF" AND NOT type STREQUAL STATIC_LIBRARY
     AND NOT CMAKE_SKIP_RPATH AND NOT CMAKE_SKIP_INSTALL_RPATH)
    # conda's compiler appends its own folder, which INSTALL_REMOVE_ENVIRONMENT_RPATH leaves in place.
    install(CODE "file(RPATH_SET
      FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}/$<TARGET_FILE_NAME:${target}>\"
      NEW_RPATH [[$<JOIN:$<TARGET_PROPERTY:${target},INSTALL_RPATH>,:>]])" ${component})
  endif()
endfunction()

foveal_search_in(foveal foveal)
foveal_install(foveal ${lib_folder} EXPORT foveal)
if(FOVEAL_BUILD_CLI)
  foveal_search_in(foveal_cli ${lib_from_bin}/foveal)
  foveal_install(foveal_cli ${bin_folder})
endif()
if(FOVEAL_BUILD_ONNXRUNTIME)
  # It lies beside libfoveal in a prefix, and beside _native in the wheel.
  foveal_search_in(foveal_onnxruntime . ${lib_folder})
  foveal_install(foveal_onnxruntime ${lib_folder})
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION ${include_folder})
install(DIRECTORY ${gathered_libraries}/ DESTINATION ${lib_folder}/foveal USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${gathered_licenses}/ DESTINATION ${CMAKE_INSTALL_DATADIR}/foveal/licenses)

target_include_directories(foveal INTERFACE $<INSTALL_INTERFACE:${include_folder}>)
install(EXPORT foveal NAMESPACE foveal:: FILE fovealTargets.cmake DESTINATION ${lib_folder}/cmake/foveal)
write_basic_package_version_file(fovealConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/fovealConfig.cmake ${PROJECT_BINARY_DIR}/fovealConfigVersion.cmake
  DESTINATION ${lib_folder}/cmake/foveal)
if(NOT FOVEAL_BUILD_SHARED)
  set(runtime_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES} ${CMAKE_DL_LIBS})
  list(REMOVE_ITEM runtime_libraries ${CMAKE_C_IMPLICIT_LINK_LIBRARIES})
  list(TRANSFORM runtime_libraries PREPEND " -l")
  string(JOIN "" runtime_libraries ${runtime_libraries} " ${CMAKE_THREAD_LIBS_INIT}")
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/foveal.pc.in foveal.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/foveal.pc DESTINATION ${lib_folder}/pkgconfig)

if(FOVEAL_BUILD_PYTHON)
  set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
  foveal_search_in(_native ${lib_folder})
  foveal_install(_native foveal IN_WHEEL)
  if(WIN32)  # It has no RPATH, and looks beside the module.
    foveal_install(foveal foveal IN_WHEEL)
  else()
    foveal_install(foveal foveal/${lib_folder} IN_WHEEL)
  endif()
  install(FILES ${PROJECT_BINARY_DIR}/python/foveal/_native.pyi DESTINATION foveal ${in_wheel})
  add_dependencies(foveal_installed foveal_python_stub)
  foveal_install(foveal_cli foveal/bin IN_WHEEL)
  if(FOVEAL_BUILD_ONNXRUNTIME)
    foveal_install(foveal_onnxruntime foveal IN_WHEEL)
  endif()
  install(DIRECTORY ${gathered_libraries}/ DESTINATION foveal/${lib_folder}/foveal USE_SOURCE_PERMISSIONS ${in_wheel})
  install(DIRECTORY ${gathered_licenses}/ ${PROJECT_BINARY_DIR}/python/licenses/ DESTINATION foveal/licenses ${in_wheel})
endif()
