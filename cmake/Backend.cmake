# Builds the sources of the current folder into tilewright_<name>, a module that a framework loads.
function(tilewright_add_backend name)
  set(target tilewright_${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(${target} MODULE ${sources})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  target_link_libraries(${target} PRIVATE tilewright_static fp16)
  # The code stays mapped when the framework unloads it, for the models that outlive that.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/python/tilewright/${name}")
  if(SKBUILD)
    install(TARGETS ${target} DESTINATION tilewright/${name})
  else()
    install(TARGETS ${target} DESTINATION "${CMAKE_INSTALL_LIBDIR}")
  endif()
endfunction()
