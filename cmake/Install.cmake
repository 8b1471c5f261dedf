# What `cmake --install` and the wheel hold. The wheel is the component `python`, whose package folder
# is laid out like a prefix, so that one set of relative RPATHs serves both.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/Carried.cmake)

file(RELATIVE_PATH lib_folder ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH include_folder ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" prefix_from_pkgconfig ${prefix_from_pkgconfig})

add_custom_target(foveal_installed)

# A target's RPATH also serves the libraries that it opens at run time.
function(foveal_ship target)
  list(TRANSFORM ARGN PREPEND $ORIGIN/ OUTPUT_VARIABLE rpath)
  # conda's compiler adds an RPATH of its own.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${rpath}" INSTALL_REMOVE_ENVIRONMENT_RPATH ON)
  add_dependencies(foveal_installed ${target})
endfunction()

foveal_ship(foveal foveal)
foveal_ship(foveal_cli ${lib_from_bin}/foveal)
install(TARGETS foveal EXPORT foveal INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS foveal_cli)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(DIRECTORY ${gathered_libraries}/ DESTINATION ${CMAKE_INSTALL_LIBDIR}/foveal USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${gathered_licenses}/ DESTINATION ${CMAKE_INSTALL_DATADIR}/foveal/licenses)
if(TARGET foveal_onnxruntime)
  # It lies beside libfoveal in a prefix, and beside _native in the wheel.
  foveal_ship(foveal_onnxruntime . ${lib_folder})
  install(TARGETS foveal_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/foveal)
install(EXPORT foveal NAMESPACE foveal:: FILE fovealConfig.cmake DESTINATION ${config_folder})
write_basic_package_version_file(fovealConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/fovealConfigVersion.cmake DESTINATION ${config_folder})
configure_file(${CMAKE_CURRENT_LIST_DIR}/foveal.pc.in foveal.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/foveal.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(FOVEAL_BUILD_PYTHON)
  set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
  foveal_ship(_native ${lib_folder})
  install(TARGETS _native LIBRARY DESTINATION foveal ${in_wheel})
  install(TARGETS foveal LIBRARY DESTINATION foveal/${lib_folder} ${in_wheel} NAMELINK_SKIP)
  install(TARGETS foveal_cli RUNTIME DESTINATION foveal/bin ${in_wheel})
  install(DIRECTORY ${gathered_libraries}/ DESTINATION foveal/${lib_folder}/foveal USE_SOURCE_PERMISSIONS ${in_wheel})
  install(DIRECTORY ${gathered_licenses}/ ${PROJECT_BINARY_DIR}/python/licenses/ DESTINATION foveal/licenses ${in_wheel})
  if(TARGET foveal_onnxruntime)
    install(TARGETS foveal_onnxruntime LIBRARY DESTINATION foveal ${in_wheel})
  endif()
endif()
