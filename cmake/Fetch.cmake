# Installs one of pixi.toml's environments in the build folder, and keeps its path in FOVEAL_FETCHED.

function(foveal_fetch environment missing)
  list(JOIN missing "\n  " missing)
  set(complaint "Foveal's build needs these, which are missing or too old:\n  ${missing}\n")
  if(NOT FOVEAL_FETCH_DEPENDENCIES)
    message(FATAL_ERROR "${complaint}"
      "Install them and add them to CMAKE_PREFIX_PATH, or build from a source archive (./dev dist), which "
      "needs only a compiler. A top-level build on Linux can also set FOVEAL_FETCH_DEPENDENCIES=ON.")
  endif()

  set(folder ${PROJECT_BINARY_DIR}/fetched)
  message(NOTICE "${complaint}Fetching the build's dependencies from conda-forge, into ${folder}.\n"
    "FOVEAL_FETCH_DEPENDENCIES=OFF forbids this.")
  # pixi writes beside its manifest, and the sources may be read-only.
  file(COPY ${PROJECT_SOURCE_DIR}/pixi.toml DESTINATION ${folder})
  execute_process(COMMAND bash ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/get-pixi ${folder}/pixi
    OUTPUT_VARIABLE pixi OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE status)
  if(status EQUAL 0)
    execute_process(
      COMMAND ${pixi} run --quiet --manifest-path ${folder}/pixi.toml --environment ${environment}
              --executable printenv CONDA_PREFIX
      OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE status)
  endif()
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${complaint}Fetching them failed. Install them and add them to CMAKE_PREFIX_PATH.")
  endif()
  set(FOVEAL_FETCHED ${prefix} CACHE INTERNAL "The environment that was fetched for this build")
endfunction()
