add_library(foveal_files STATIC)
foveal_sources(foveal_files files)
target_include_directories(foveal_files PUBLIC .)
target_link_libraries(foveal_files PUBLIC foveal_internal)

add_executable(foveal_cli)
foveal_sources(foveal_cli . commands workloads)
# As one file, since parsing the headers is most of the time that they take.
file(GLOB sources commands/*.cpp workloads/*.cpp)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP _)
# On Windows its other files would otherwise have the same names as the DLL's.
set_target_properties(foveal_cli PROPERTIES OUTPUT_NAME foveal ARCHIVE_OUTPUT_NAME foveal_cli PDB_NAME foveal_cli)
target_link_libraries(foveal_cli PRIVATE foveal_files foveal_uses_cli11 foveal_uses_json Threads::Threads)
foveal_carry_cxx_runtime(foveal_cli)
if(NOT MSVC)
  # Optimising the parser takes longer than all the rest, and gains nothing. Unoptimised, GCC
  # would add assertions that name paths on the builder's machine.
  set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS "-O0;-D_GLIBCXX_NO_ASSERTIONS")
endif()
