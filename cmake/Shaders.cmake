# Compiles GLSL to SPIR-V at build time, unless a source archive has it compiled, and writes
# shader_modules.inc, which lists the modules.

# Further arguments go to glslang.
function(foveal_compile_shader shader flavour words)
  string(REPLACE _ ";-D" definitions ${flavour})
  set(source ${PROJECT_SOURCE_DIR}/src/vulkan/shaders/${shader}.comp)
  set(optimize ${PROJECT_SOURCE_DIR}/cmake/OptimizeShader.cmake)
  # spirv-opt is not optional: NVIDIA's compiler leaves global arrays of matrices in local memory, at a
  # fifth of the speed, unless they have been made local to main.
  add_custom_command(
    OUTPUT ${words}
    COMMAND ${FOVEAL_GLSLANG} --quiet --spirv-val --target-env vulkan1.2 -g0 -DFLAVOUR_${definitions} ${ARGN}
            -I${PROJECT_SOURCE_DIR}/src --depfile ${words}.d -o ${words} ${source}
    COMMAND ${CMAKE_COMMAND} -DSPIRV_OPT=${FOVEAL_SPIRV_OPT} -DWORDS=${words} -P ${optimize}
    DEPENDS ${source} ${optimize}
    DEPFILE ${words}.d
    COMMENT "Compiling ${shader}.comp (${flavour})"
    VERBATIM)
endfunction()

function(foveal_list_module list shader flavour words)
  string(TOLOWER ${flavour} enumerator)
  # clang-tidy would spend many minutes on the numbers.
  string(APPEND ${list} "{plan::Shader::${shader}, Flavour::${enumerator}, {\n#ifndef __clang_analyzer__\n"
    "#include \"${words}\"\n#endif\n}},\n")
  return(PROPAGATE ${list})
endfunction()

# Further arguments are a flavour of shaders/parts/prelude.glsl, the shaders to build in it, and so on.
function(foveal_embed_shaders target)
  set(flavours PLAIN INT64 SUBGROUPS DOT2 F16 BF16 F16_TRANSPOSED BF16_TRANSPOSED)
  cmake_parse_arguments(PARSE_ARGV 1 SHADERS "" "" "${flavours}")
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/shaders)
  file(MAKE_DIRECTORY ${folder})
  set(bundled ${FOVEAL_BUNDLED_DIR}/spirv)
  set(table "")
  set(outputs "")
  foreach(flavour IN LISTS flavours)
    foreach(shader IN LISTS SHADERS_${flavour})
      if(NOT EXISTS ${bundled})
        foveal_compile_shader(${shader} ${flavour} ${folder}/${shader}_${flavour}.words)
        list(APPEND outputs ${folder}/${shader}_${flavour}.words)
      endif()
      foveal_list_module(table ${shader} ${flavour} ${shader}_${flavour}.words)
    endforeach()
  endforeach()
  add_custom_target(foveal_shaders DEPENDS ${outputs})
  add_dependencies(${target} foveal_shaders)
  file(CONFIGURE OUTPUT ${folder}/shader_modules.inc CONTENT "${table}")
  target_include_directories(${target} PRIVATE ${folder} ${bundled})
endfunction()
