# The two WebAssembly modules. Configure it with emcmake; ./build does.
cmake_minimum_required(VERSION 3.25)
file(READ package.json package)
string(JSON version GET ${package} version)
project(foveal_web VERSION ${version} LANGUAGES CXX)
cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH root)

option(FOVEAL_WARNINGS_AS_ERRORS "Fail the build on a warning" OFF)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_EXECUTABLE_SUFFIX_CXX .wasm)

include(${root}/cmake/Conventions.cmake)
include(${root}/cmake/Licenses.cmake)
include(${root}/cmake/Wgsl.cmake)
include(planner/Members.cmake)

# All three libraries are headers alone, so the host's copies serve.
find_path(HEADERS_DIR fmt/base.h HINTS $ENV{CONDA_PREFIX}/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
add_compile_options(-fwasm-exceptions "SHELL:-idirafter ${HEADERS_DIR}")
add_compile_definitions(NDEBUG FOVEAL_VERSION="${PROJECT_VERSION}" FMT_HEADER_ONLY FMT_USE_LOCALE=0)
include_directories(${root}/include ${root}/src ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
# Above -O1 emscripten needs a newer binaryen than it is packaged with. ASSERTIONS picks the C
# library that comes ready built.
add_link_options(-O1 -fwasm-exceptions -sASSERTIONS -sSTACK_OVERFLOW_CHECK=0 -sSTACK_SIZE=1MB
  -sALLOW_MEMORY_GROWTH -sAUTO_NATIVE_LIBRARIES=0 LINKER:--compress-relocations,--strip-all)

# A library from folders, each compiled as one file, and from more files that join the last of them.
function(foveal_web_library name optimization)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "" "FOLDERS;FILES")
  list(TRANSFORM given_FOLDERS PREPEND ${root}/)
  list(TRANSFORM given_FILES PREPEND ${root}/)
  add_library(${name} OBJECT ${given_FILES})
  foveal_sources(${name} ${given_FOLDERS})
  list(GET given_FOLDERS -1 last)
  cmake_path(GET last FILENAME group)
  set_source_files_properties(${given_FILES} PROPERTIES UNITY_GROUP ${group})
  # Sizes of host memory are 64 bits wide in the sources, and fit in 32 here.
  target_compile_options(${name} PRIVATE ${optimization} -Wno-shorten-64-to-32 -Wno-sign-conversion)
endfunction()

set_source_files_properties(${root}/src/core/text.cpp ${root}/cli/main.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
foveal_web_library(shared -Oz FOLDERS src/core src/plan src/plan/* js/planner/abi)
foveal_list_members(abi_members.inc
  ${root}/include/foveal/foveal.h ${root}/include/foveal/onnx.h ${root}/include/foveal/top_k.h
  planner/abi/facts.h)

foveal_web_library(planning -Oz
  FOLDERS src/wgsl src/layers js/planner
  FILES src/runtime/call.cpp src/runtime/parts.cpp src/runtime/prepared.cpp src/runtime/run.cpp
        src/runtime/table_rows.cpp src/runtime/transfers.cpp
        src/api/block_layout.cpp src/api/errors.cpp src/api/operations.cpp)
foveal_embed_wgsl(planning)

add_executable(planner $<TARGET_OBJECTS:shared> $<TARGET_OBJECTS:planning>)
set(exports
  malloc free foveal_abi_table foveal_last_error foveal_explain foveal_prepare foveal_scratch_bytes
  foveal_release_prepared foveal_bind foveal_release_binding foveal_release_buffer
  foveal_block_layout_from_mask foveal_block_layout_local_strided foveal_block_layout_blocks
  foveal_release_block_layout
  planner_rate_probe planner_open planner_buffer planner_name_of planner_outputs planner_prepare_once
  planner_take_programs planner_program planner_commands planner_describe_faults)
list(JOIN exports ",_" exports)
target_link_options(planner PRIVATE --no-entry -sEXPORTED_FUNCTIONS=_${exports} -sINITIAL_HEAP=1MB)
set_target_properties(planner PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/dist)

# The command line, without the commands that need files or a native back end. The rest of its C ABI
# is imported from harness/c_abi.mjs.
file(GLOB commands CONFIGURE_DEPENDS RELATIVE ${root} ${root}/cli/*.cpp ${root}/cli/workloads/*.cpp)
foreach(command bench bench_layer check devices report)
  list(APPEND commands cli/commands/${command}.cpp)
endforeach()
foveal_web_library(checks -O1 FOLDERS src/reference src/check)
foveal_web_library(command_line -O0 FOLDERS js/harness FILES ${commands})
target_include_directories(command_line PRIVATE ${root}/cli)

add_executable(harness
  $<TARGET_OBJECTS:shared> $<TARGET_OBJECTS:checks> $<TARGET_OBJECTS:command_line>)
target_link_options(harness PRIVATE -sEXPORTED_FUNCTIONS=_main,_malloc,_free,_foveal_abi_table
  -sERROR_ON_UNDEFINED_SYMBOLS=0 -sWARN_ON_UNDEFINED_SYMBOLS=0 -sMAXIMUM_MEMORY=4GB)
set_target_properties(harness PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/harness)

# Of what is compiled into the two modules.
set(gathered_licenses ${PROJECT_SOURCE_DIR}/licenses)
foreach(package cli11 emscripten fmt nlohmann_json)
  foveal_gather_licenses(${package} ${HEADERS_DIR})
endforeach()
file(COPY ${EMSCRIPTEN_ROOT_PATH}/system/lib/libc/musl/COPYRIGHT DESTINATION ${gathered_licenses}/musl)
