# Writes vma_names.h, whose macros rename all that VMA declares. An engine that links Foveal
# statically can then have a VMA of its own, of any version.

function(foveal_rename_vma target)
  get_target_property(vma_folder foveal_uses_vma INTERFACE_INCLUDE_DIRECTORIES)
  file(READ ${vma_folder}/vk_mem_alloc.h header)
  string(REGEX MATCHALL "[^A-Za-z0-9_][Vv]ma[A-Z][A-Za-z0-9_]*" names "${header}")
  list(TRANSFORM names REPLACE "^[^V^v]" "")
  list(REMOVE_DUPLICATES names)
  list(FILTER names EXCLUDE REGEX "^$")
  list(TRANSFORM names REPLACE ".+" "#define \\0 foveal_\\0\n")
  list(JOIN names "" macros)
  file(CONFIGURE OUTPUT vma/vma_names.h CONTENT "${macros}")
  target_include_directories(${target} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/vma)
endfunction()
