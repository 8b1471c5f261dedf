# A user's project, which knows only the installed package.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(foveal ${WANTED_VERSION} REQUIRED)
add_executable(first ../../../examples/first.cpp)
target_compile_features(first PRIVATE cxx_std_20)
target_link_libraries(first PRIVATE foveal::foveal)
