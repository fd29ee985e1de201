set(CMAKE_SYSTEM_PROCESSOR arm)
set(architecture armhf)
set(triplet arm-linux-gnueabihf)
include("${CMAKE_CURRENT_LIST_DIR}/DebianCross.cmake")
# GCC would note each use of a calling convention that changed in its version 7.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)
