# Included by the patched ggml/src/ggml-vulkan/CMakeLists.txt.
find_package(foveal CONFIG REQUIRED)
file(GLOB foveal_adapter_sources ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
target_sources(ggml-vulkan PRIVATE ${foveal_adapter_sources})
target_include_directories(ggml-vulkan PRIVATE ${CMAKE_CURRENT_LIST_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ggml-vulkan PRIVATE foveal::foveal)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # So that it loads beside a copy of libfoveal, on a system with an older C++ library.
  set_property(TARGET ggml-vulkan APPEND PROPERTY BUILD_RPATH $ORIGIN)
  target_link_options(ggml-vulkan PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
endif()
