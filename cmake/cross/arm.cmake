set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-conda-linux-gnu-g++)
set(CMAKE_CXX_COMPILER_LAUNCHER ccache)
# The build's own run path would have empty entries, which stand for the current folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
