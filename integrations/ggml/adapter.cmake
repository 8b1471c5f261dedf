# Included by the patched ggml/src/ggml-vulkan/CMakeLists.txt.
find_package(foveal CONFIG REQUIRED)
file(GLOB foveal_adapter_sources ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
target_sources(ggml-vulkan PRIVATE ${foveal_adapter_sources})
target_include_directories(ggml-vulkan PRIVATE ${CMAKE_CURRENT_LIST_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ggml-vulkan PRIVATE foveal::foveal)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # So that it loads beside a copy of libfoveal, on a system with an older C++ library.
  # CMake would end a build's own RPATH with an empty entry, which means the current folder.
  set_target_properties(ggml-vulkan PROPERTIES
    INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  target_link_options(ggml-vulkan PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
endif()
