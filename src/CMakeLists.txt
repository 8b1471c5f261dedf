add_library(foveal_headers INTERFACE)
target_include_directories(foveal_headers INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(foveal_headers INTERFACE foveal_uses_fmt)

set(library_definitions FOVEAL_VERSION="${PROJECT_VERSION}" $<$<BOOL:${FOVEAL_BUILD_SHARED}>:FOVEAL_BUILDING_LIBRARY>)
foreach(back_end CPU VULKAN WEBGPU)
  list(APPEND library_definitions FOVEAL_HAS_${back_end}=$<BOOL:${FOVEAL_BUILD_${back_end}}>)
  if(NOT FOVEAL_BUILD_${back_end})
    string(TOLOWER ${back_end} name)
    list(APPEND foveal_left_out_sources ${CMAKE_CURRENT_SOURCE_DIR}/api/${name}.cpp)
  endif()
endforeach()

# A part of the library, from the files of some folders.
function(foveal_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "FOLDERS;USES")
  add_library(${name} OBJECT)
  foveal_sources(${name} ${part_FOLDERS})
  target_link_libraries(${name} PRIVATE foveal_headers ${part_USES})
  set(library_objects ${library_objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
  set(library_uses ${library_uses} ${part_USES} PARENT_SCOPE)
endfunction()

set(library_objects "")
set(library_uses foveal_uses_fmt)
foveal_part(foveal_portable FOLDERS core plan plan/* store runtime layers api USES foveal_uses_json)
target_compile_definitions(foveal_portable PRIVATE ${library_definitions})
if(NOT MSVC)
  # Quantising rounds each step as ggml does.
  target_compile_options(foveal_portable PRIVATE -ffp-contract=off)
endif()

if(FOVEAL_BUILD_VULKAN)
  foveal_part(foveal_vulkan FOLDERS vulkan USES foveal_uses_vulkan foveal_uses_vma)
  set(portable prefill_tiled decode_tiled reduce_splits summarize_mask list_mask merge append copy_rows recount
    find_centers pool score_tiled top_k)
  set(transposable prefill_matrix probe_lanes)
  foveal_embed_shaders(foveal_vulkan
    PLAIN ${portable}
    INT64 ${portable}
    SUBGROUPS decode_subgroup
    DOT2 prefill_tiled
    F16 ${transposable} decode_matrix score_matrix
    BF16 ${transposable} decode_matrix
    F16_TRANSPOSED ${transposable}
    BF16_TRANSPOSED ${transposable})
  include(${PROJECT_SOURCE_DIR}/cmake/PrivateVma.cmake)
  foveal_rename_vma(foveal_vulkan)
  target_link_libraries(foveal_portable PRIVATE foveal_uses_vulkan)
endif()

if(FOVEAL_BUILD_WEBGPU)
  foveal_part(foveal_webgpu FOLDERS wgsl webgpu USES foveal_uses_wgpu)
  foveal_embed_wgsl(foveal_webgpu)
endif()

if(FOVEAL_BUILD_CPU)
  foveal_part(foveal_cpu FOLDERS cpu USES foveal_uses_hwy)
  if(NOT MSVC)
    target_compile_options(foveal_cpu PRIVATE $<$<CONFIG:Release>:-O3>)
  endif()
endif()

# These compile a library's own code or windows.h, with macros that must reach nothing else.
set_source_files_properties(core/text.cpp vulkan/vma.cpp cpu/simd.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# It holds the compiled shaders, so a change to one need not compile the rest of its folder.
set_source_files_properties(vulkan/shader_modules.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The sanitized builds replace it.
set_source_files_properties(core/thread_pool.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(WIN32)
  set_source_files_properties(core/shared_library.cpp cpu/machine.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

function(foveal_link_parts target)
  target_sources(${target} PRIVATE ${library_objects})
  target_link_libraries(${target} PRIVATE "$<BUILD_INTERFACE:${library_uses}>" Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

# The product: only the C ABI shows.
if(FOVEAL_BUILD_SHARED)
  add_library(foveal SHARED)
  # The ABI only grows, so the soname stays, whatever the version.
  set_target_properties(foveal PROPERTIES SOVERSION 0)
  foveal_carry_cxx_runtime(foveal)
  if(LINUX)
    target_link_options(foveal PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  endif()
else()
  add_library(foveal STATIC)
endif()
add_library(foveal::foveal ALIAS foveal)
foveal_link_parts(foveal)
target_include_directories(foveal INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
if(FOVEAL_BUILD_VULKAN AND NOT TARGET Vulkan::Headers)
  # foveal/vulkan.h includes them.
  target_link_libraries(foveal INTERFACE $<BUILD_INTERFACE:foveal_uses_vulkan>)
endif()

if(FOVEAL_BUILD_CLI)
  # The same code with its insides showing, and the means to check it, for the command line and tests.
  add_library(foveal_internal STATIC)
  foveal_sources(foveal_internal reference check tune)
  foveal_link_parts(foveal_internal)
  target_link_libraries(foveal_internal PUBLIC foveal_headers)
  if(NOT FOVEAL_BUILD_CPU)
    target_sources(foveal_internal PRIVATE cpu/machine.cpp cpu/cgroup.cpp)  # To count the processors.
  endif()
endif()

# The CPU back end and the layers above it, under sanitizers. Linked ahead of foveal_internal, these
# take the place of its objects. Most of core stays out: the reference would take ten times as long.
function(foveal_sanitized name sanitizers)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL)
  foveal_sources(${name} cpu runtime layers api)
  target_sources(${name} PRIVATE core/thread_pool.cpp)
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # Or lint runs thrice.
  target_compile_definitions(${name} PRIVATE ${library_definitions})
  target_compile_options(${name} PRIVATE -O1 -g1 -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  target_link_options(${name} INTERFACE -fsanitize=${sanitizers})
  target_link_libraries(${name} PRIVATE foveal_headers foveal_uses_vulkan foveal_uses_hwy)
endfunction()

if(FOVEAL_BUILD_TESTS)
  foveal_sanitized(foveal_address_sanitized address,undefined,float-cast-overflow)
  foveal_sanitized(foveal_thread_sanitized thread)
endif()
