add_library(foveal_headers INTERFACE)
target_include_directories(foveal_headers INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(foveal_headers SYSTEM INTERFACE ${FMT_INCLUDE_DIR})

set(library_definitions FOVEAL_BUILDING_LIBRARY FOVEAL_VERSION="${PROJECT_VERSION}")

add_library(foveal_portable OBJECT)
foveal_sources(foveal_portable core plan store wgsl runtime layers api)
foveal_embed_wgsl(foveal_portable)
if(NOT MSVC)
  # Quantising rounds each step as ggml does.
  target_compile_options(foveal_portable PRIVATE -ffp-contract=off)
endif()
target_compile_definitions(foveal_portable PRIVATE ${library_definitions})
target_link_libraries(foveal_portable PRIVATE foveal_headers Vulkan::Headers nlohmann_json::nlohmann_json)

add_library(foveal_vulkan OBJECT)
foveal_sources(foveal_vulkan vulkan)
foveal_embed_shaders(foveal_vulkan
  PLAIN prefill_tiled decode_tiled join_splits summarize_mask list_mask merge append copy_rows recount find_centers pool score_tiled top_k
  MATRIX prefill_matrix decode_matrix probe_lanes
  F16_MATRIX score_matrix)
target_include_directories(foveal_vulkan SYSTEM PRIVATE ${VMA_INCLUDE_DIR})
target_link_libraries(foveal_vulkan PRIVATE foveal_headers Vulkan::Headers)

add_library(foveal_webgpu OBJECT)
foveal_sources(foveal_webgpu webgpu)
target_include_directories(foveal_webgpu SYSTEM PRIVATE ${WGPU_INCLUDE_DIR})
target_link_libraries(foveal_webgpu PRIVATE foveal_headers)

add_library(foveal_cpu OBJECT)
foveal_sources(foveal_cpu cpu)
target_link_libraries(foveal_cpu PRIVATE foveal_headers hwy::hwy)
if(NOT MSVC)
  target_compile_options(foveal_cpu PRIVATE $<$<CONFIG:Release>:-O3>)
endif()

# These compile a library's own code, under macros that must reach nothing else.
set_source_files_properties(core/text.cpp vulkan/vma.cpp cpu/simd.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(library_parts foveal_portable foveal_vulkan foveal_webgpu foveal_cpu hwy::hwy Threads::Threads ${CMAKE_DL_LIBS})

# The product: only the C ABI shows.
add_library(foveal SHARED)
add_library(foveal::foveal ALIAS foveal)
target_link_libraries(foveal PRIVATE "$<BUILD_INTERFACE:${library_parts}>")
target_include_directories(foveal INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# The ABI only grows, so the soname stays, whatever the version.
set_target_properties(foveal PROPERTIES SOVERSION 0)
foveal_carry_cxx_runtime(foveal)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(foveal PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endif()

# The same code with its insides showing, and the means to check it, for the command line and tests.
add_library(foveal_internal STATIC)
foveal_sources(foveal_internal reference check tune)
target_link_libraries(foveal_internal PUBLIC foveal_headers PRIVATE ${library_parts})

# The CPU back end and the layers above it, under sanitizers. Linked ahead of foveal_internal, these
# take the place of its objects. core stays out: the reference would take ten times as long.
function(foveal_sanitized name sanitizers)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL)
  foveal_sources(${name} cpu runtime layers api)
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # Or lint runs thrice.
  target_compile_definitions(${name} PRIVATE ${library_definitions})
  target_compile_options(${name} PRIVATE -O1 -g1 -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  target_link_options(${name} INTERFACE -fsanitize=${sanitizers})
  target_link_libraries(${name} PRIVATE foveal_headers Vulkan::Headers hwy::hwy)
endfunction()

if(FOVEAL_BUILD_TESTS)
  foveal_sanitized(foveal_address_sanitized address,undefined,float-cast-overflow)
  foveal_sanitized(foveal_thread_sanitized thread)
endif()
