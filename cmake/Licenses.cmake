# Copies the licence texts of conda packages into the folder that `gathered_licenses` names.

# Sets `record` to conda's description of the package that holds a path, or to nothing.
function(foveal_conda_record record package path)
  set(${record} "" PARENT_SCOPE)
  string(REGEX REPLACE "^(.*)/(include|lib|share)(/.*)?$" "\\1" prefix "${path}")
  file(GLOB records ${prefix}/conda-meta/${package}-[0-9]*.json)
  if(records)
    file(READ ${records} text)
    set(${record} "${text}" PARENT_SCOPE)
  endif()
endfunction()

# conda leaves these in its cache, which can be emptied, so the build folder keeps a copy.
function(foveal_gather_licenses package path)
  foveal_conda_record(record ${package} "${path}")
  if(NOT record)
    return()
  endif()
  string(JSON unpacked GET "${record}" extracted_package_dir)
  if(EXISTS ${unpacked}/info/licenses)
    # build-ci holds those of ONNX Runtime's library, of which only the headers are used.
    file(COPY ${unpacked}/info/licenses/ DESTINATION ${gathered_licenses}/${package} PATTERN build-ci EXCLUDE)
  elseif(NOT EXISTS ${gathered_licenses}/${package})
    message(WARNING "An installation will lack the licence of ${package}, because ${unpacked} is gone.")
  endif()
endfunction()
