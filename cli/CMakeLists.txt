add_library(foveal_files STATIC)
foveal_sources(foveal_files files)
target_include_directories(foveal_files PUBLIC .)
target_link_libraries(foveal_files PUBLIC foveal_internal)

add_executable(foveal_cli)
foveal_sources(foveal_cli .)
set_target_properties(foveal_cli PROPERTIES OUTPUT_NAME foveal)
target_link_libraries(foveal_cli PRIVATE foveal_files CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
foveal_carry_cxx_runtime(foveal_cli)
if(NOT MSVC)
  # Optimising the parser takes longer than all the rest, and gains nothing. Unoptimised, GCC
  # would add assertions that name paths on the builder's machine.
  set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS "-O0;-D_GLIBCXX_NO_ASSERTIONS")
endif()
