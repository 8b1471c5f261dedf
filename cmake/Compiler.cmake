# Enables C and C++, with a fetched compiler if the machine's own cannot build Foveal.

function(foveal_choose_compiler)
  # CMAKE_CXX_COMPILER is a choice, and is kept. CXX may not be one, since pip's builds set it.
  if(CMAKE_CXX_COMPILER OR NOT CMAKE_HOST_LINUX OR NOT PROJECT_IS_TOP_LEVEL)
    return()
  endif()
  separate_arguments(compiler UNIX_COMMAND "$ENV{CXX}")
  if(compiler STREQUAL "")
    set(compiler c++)
  endif()
  execute_process(COMMAND ${compiler} -std=c++20 -fsyntax-only ${compiler_probe}
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    foveal_fetch(build-with-compiler "${compiler_needed}")
    # By their full names, from which CMake finds the ar and strip that go with them.
    file(GLOB c_compiler ${FOVEAL_FETCHED}/bin/*-linux-gnu-gcc)
    file(GLOB cxx_compiler ${FOVEAL_FETCHED}/bin/*-linux-gnu-g++)
    set(CMAKE_C_COMPILER ${c_compiler} CACHE FILEPATH "C compiler")
    set(CMAKE_CXX_COMPILER ${cxx_compiler} CACHE FILEPATH "C++ compiler")
  endif()
endfunction()

set(compiler_probe ${CMAKE_CURRENT_LIST_DIR}/survey/compiler.cpp)
set(compiler_needed "a C++20 compiler: GCC 12, Clang 16 or Visual Studio 2022")
foveal_choose_compiler()
enable_language(C CXX)
if(PROJECT_IS_TOP_LEVEL)
  # Only the CPU's loops gain from -O3, and they ask for it themselves.
  string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
endif()
if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _CRT_SECURE_NO_WARNINGS)
endif()
if(MSVC)
  add_compile_options(/utf-8 /bigobj /permissive- /Zc:__cplusplus $<$<CXX_COMPILER_ID:MSVC>:/Zc:preprocessor>)
elseif(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC cannot align the stack to a vector there, so the assembler has to do without.
  add_compile_options(-Wa,-mbig-obj,-muse-unaligned-vector-move)
endif()

if(NOT FOVEAL_COMPILER_SUFFICES)
  try_compile(FOVEAL_COMPILER_SUFFICES SOURCES ${compiler_probe} CXX_STANDARD 20)
endif()
if(NOT FOVEAL_COMPILER_SUFFICES)
  message(FATAL_ERROR "Foveal's build needs ${compiler_needed}. ${CMAKE_CXX_COMPILER} is too old.")
endif()
