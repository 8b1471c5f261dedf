# A release's program runs on today's library, both as it was compiled and compiled again.
foreach(release 0.1)
  add_executable(program_${release} ${release}/program.cpp)
  target_include_directories(program_${release} BEFORE PRIVATE ${release}/include)
  add_executable(program_${release}_rebuilt ${release}/program.cpp)
  foreach(program program_${release} program_${release}_rebuilt)
    target_link_libraries(${program} PRIVATE foveal::foveal)
    target_compile_options(${program} PRIVATE -O0)
    foveal_warnings(${program})
    add_test(NAME release.${program} COMMAND ${program})
  endforeach()
  # Lint takes the program once, with today's headers.
  set_target_properties(program_${release} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
