# Writes OUTPUT: a C++ list of {name, text} for the files in SHADERS, and for PARAMETERS as WGSL.

# Comments and indentation would add to every web page's download. The lines keep their numbers.
function(add_file name text)
  string(REGEX REPLACE " *//[^\n]*" "" text "${text}")
  string(REGEX REPLACE "\n +" "\n" text "${text}")
  set(table "${table}{\"${name}\", R\"wgsl(${text})wgsl\"},\n" PARENT_SCOPE)
endfunction()

file(READ ${PARAMETERS} text)
set(word "[A-Za-z0-9_]+")
string(REGEX REPLACE "const (${word}) (${word}) =" "const \\2: \\1 =" text "${text}")
string(REGEX REPLACE "\n  (${word}) (${word})\\[(${word})\\];" "\n  \\2: array<\\1, \\3>," text "${text}")
string(REGEX REPLACE "\n  (${word}) (${word});" "\n  \\2: \\1," text "${text}")
string(REPLACE "};" "}" text "${text}")
add_file(parameters.wgsl "${text}")

file(GLOB_RECURSE names RELATIVE ${SHADERS} ${SHADERS}/*.wgsl)
foreach(name IN LISTS names)
  file(READ ${SHADERS}/${name} text)
  cmake_path(GET name FILENAME name)
  add_file(${name} "${text}")
endforeach()
file(WRITE ${OUTPUT} "${table}")
