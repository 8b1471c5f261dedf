find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 2 CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/foveal)

# With a domain of its own, nanobind's settings here reach no other package.
nanobind_add_module(_native NB_DOMAIN foveal NB_SUPPRESS_WARNINGS native.cpp)
target_link_libraries(_native PRIVATE foveal::foveal)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
foveal_warnings(_native)
foveal_carry_cxx_runtime(_native)

# Links, so that an edit shows at once.
file(GLOB sources CONFIGURE_DEPENDS foveal/*.py foveal/*.pyi foveal/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC COPY_ON_ERROR)
endforeach()

add_custom_target(foveal_python DEPENDS _native)
