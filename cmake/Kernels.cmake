# Sets TILEWRIGHT_GENERATED, TILEWRIGHT_KERNEL_SOURCES and TILEWRIGHT_ISAS.
if(EXISTS "${PROJECT_SOURCE_DIR}/generated/kernels.cmake") # in a source archive
  set(TILEWRIGHT_GENERATED "${PROJECT_SOURCE_DIR}/generated")
else()
  set(TILEWRIGHT_GENERATED "${PROJECT_BINARY_DIR}/generated")
  include(cmake/Generator.cmake)
endif()
set(TILEWRIGHT_KERNEL_SOURCES "${TILEWRIGHT_GENERATED}/kernel_table.cc")
set(TILEWRIGHT_ISAS "")

# An ISA is left out if its header does not compile: it is for another processor, or a newer compiler.
include(CheckCXXSourceCompiles)
function(tilewright_add_isa isa flags)
  list(JOIN flags " " CMAKE_REQUIRED_FLAGS)
  get_target_property(fp16_includes fp16 INTERFACE_INCLUDE_DIRECTORIES)
  string(REGEX REPLACE "\\$<BUILD_INTERFACE:([^>]*)>" "\\1" fp16_includes "${fp16_includes}")
  string(GENEX_STRIP "${PROJECT_SOURCE_DIR};${fp16_includes}" CMAKE_REQUIRED_INCLUDES)
  check_cxx_source_compiles("#include \"ukernels/isa/${isa}.h\"\nint main() {}" TILEWRIGHT_BUILDS_${isa})
  if(TILEWRIGHT_BUILDS_${isa} OR isa STREQUAL "portable")
    list(TRANSFORM ARGN PREPEND "${TILEWRIGHT_GENERATED}/" OUTPUT_VARIABLE sources)
    # Kernels throw nothing, and their unwind tables would be a twentieth of the library.
    list(APPEND flags -fno-exceptions $<$<CONFIG:Release>:-fno-asynchronous-unwind-tables>)
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "${flags}")
    set_property(SOURCE "${TILEWRIGHT_GENERATED}/kernel_table.cc" APPEND
                 PROPERTY COMPILE_DEFINITIONS TW_BUILDS_${isa})
    set(TILEWRIGHT_KERNEL_SOURCES ${TILEWRIGHT_KERNEL_SOURCES} ${sources} PARENT_SCOPE)
    set(TILEWRIGHT_ISAS ${TILEWRIGHT_ISAS} ${isa} PARENT_SCOPE)
  endif()
endfunction()
include("${TILEWRIGHT_GENERATED}/kernels.cmake")
