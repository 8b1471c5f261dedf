set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(triple x86_64-windows-gnu)
include(${CMAKE_CURRENT_LIST_DIR}/Zig.cmake)
