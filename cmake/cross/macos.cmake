set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(triple aarch64-macos.13.0)
include(${CMAKE_CURRENT_LIST_DIR}/Zig.cmake)
# Only installing would run it, and Zig has none.
set(CMAKE_INSTALL_NAME_TOOL echo)
# Zig ignores -bundle, and would link the plugin as a program.
set(CMAKE_MODULE_LINKER_FLAGS_INIT -shared)
