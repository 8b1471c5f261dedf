# A user's engine, which vendors the source archive in FOVEAL_SOURCE and links it statically.
cmake_minimum_required(VERSION 3.25)
project(engine LANGUAGES C CXX)

add_subdirectory(${FOVEAL_SOURCE} foveal)
set(examples ${FOVEAL_SOURCE}/examples)

if(FOVEAL_BUILD_VULKAN)
  add_executable(engine ${examples}/embedded.c ${examples}/engine.c own_vma.cpp)
  target_include_directories(engine PRIVATE ${FOVEAL_SOURCE}/bundled/vulkan-memory-allocator/include/vma)
  target_link_libraries(engine PRIVATE foveal::foveal ${VULKAN_LOADER})
else()
  add_executable(engine ${examples}/three_steps.c)
  target_link_libraries(engine PRIVATE foveal::foveal)
endif()
