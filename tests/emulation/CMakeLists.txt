# The command line, with the matrices or the f16 of a GPU that is not there.
add_executable(foveal_emulated EXCLUDE_FROM_ALL $<TARGET_OBJECTS:foveal_cli>)
foveal_sources(foveal_emulated .)
target_link_libraries(foveal_emulated PRIVATE foveal_files foveal_uses_vulkan)
target_link_options(foveal_emulated PRIVATE LINKER:--wrap=dlsym)
target_include_directories(foveal_emulated PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_BINARY_DIR}/src/shaders)
add_dependencies(foveal_emulated foveal_shaders)

# With 16 lanes, lavapipe 26.2 overruns its stack on any instruction that packs two numbers.
set(without_packing
  "-DpackFloat2x16(v)=(uint(float16BitsToUint16((v).x)) + 65536 * uint(float16BitsToUint16((v).y)))"
  "-DpackUint2x32(v)=(uint64_t((v).x) + (uint64_t((v).y) << 32))")

foreach(layout 0 1)
  set(table "")
  foreach(shader prefill_matrix probe_lanes)
    set(words ${CMAKE_CURRENT_BINARY_DIR}/${shader}_${layout}.words)
    foveal_compile_shader(${shader} F16_TRANSPOSED ${words} -DEMULATED_LAYOUT=${layout} -I${CMAKE_CURRENT_SOURCE_DIR}
      ${without_packing})
    target_sources(foveal_emulated PRIVATE ${words})
    foveal_list_module(table ${shader} F16_TRANSPOSED ${shader}_${layout}.words)
  endforeach()
  file(CONFIGURE OUTPUT emulated_modules_${layout}.inc CONTENT "${table}")
endforeach()
