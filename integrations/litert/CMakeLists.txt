# The delegate needs nothing of LiteRT to build: interface.h declares what it uses.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(tilewright_litert MODULE ${sources})
target_include_directories(tilewright_litert PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(tilewright_litert PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(tilewright_litert PRIVATE tilewright_static fp16)
# The code stays mapped for the interpreters that outlive their delegate's handle.
target_link_options(tilewright_litert PRIVATE LINKER:-z,nodelete
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(tilewright_litert PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/python/tilewright/litert")
if(SKBUILD)
  install(TARGETS tilewright_litert DESTINATION tilewright/litert)
else()
  install(TARGETS tilewright_litert DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()
