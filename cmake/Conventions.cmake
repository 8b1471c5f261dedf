# Compiler and linker settings that the project's targets share.

function(foveal_warnings target)
  if(PROJECT_IS_TOP_LEVEL AND NOT MSVC)
    # Designated initializers leave members out on purpose: zero is the default.
    target_compile_options(${target} PRIVATE
      -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-missing-field-initializers)
  endif()
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${FOVEAL_WARNINGS_AS_ERRORS})
endfunction()

# What is shipped has to load on systems whose C++ library is older than the compiler's.
function(foveal_carry_cxx_runtime target)
  if(LINUX AND PROJECT_IS_TOP_LEVEL AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # The unwinder stays the system's: a private one aborts in the frames of other C++ libraries.
    target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
  elseif(MINGW AND PROJECT_IS_TOP_LEVEL AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_link_options(${target} PRIVATE -static)
  endif()
endfunction()

# A target from the C and C++ files directly in some folders; `folder/*` stands for its subfolders.
# In a unity build a folder and those are compiled as one file, which takes a third of the time.
function(foveal_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(folder IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c ${folder}/*.cpp)
    list(REMOVE_ITEM sources ${foveal_left_out_sources})
    target_sources(${target} PRIVATE ${sources})
    string(REGEX REPLACE "/\\*$" "" group ${folder})
    cmake_path(GET group FILENAME group)
    string(MAKE_C_IDENTIFIER ${group} group)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  foveal_warnings(${target})
endfunction()
