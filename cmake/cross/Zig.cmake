# Clang, with libc++ and the system's headers, for the target in `triple`.
set(CMAKE_C_COMPILER ${CMAKE_CURRENT_LIST_DIR}/zig-cc -target ${triple})
set(CMAKE_CXX_COMPILER ${CMAKE_CURRENT_LIST_DIR}/zig-c++ -target ${triple})
set(CMAKE_AR ${CMAKE_CURRENT_LIST_DIR}/zig-ar)
set(CMAKE_RANLIB ${CMAKE_CURRENT_LIST_DIR}/zig-ranlib)
# Unless it is told not to, Zig adds debugging information, and a sanitizer to unoptimised code.
set(CMAKE_CXX_FLAGS_INIT "-g0 -fno-sanitize=undefined")
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
