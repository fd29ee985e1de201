cmake_minimum_required(VERSION 3.25)
project(tilewright VERSION 0.3.0 LANGUAGES C CXX
        DESCRIPTION "CPU microkernels and operators for neural-network inference")

option(TILEWRIGHT_BUILD_TOOLS "Build tw-profile and the C example" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_BUILD_TESTS "Build the tests and benchmarks" OFF)
option(TILEWRIGHT_BUILD_PYTHON "Build the Python module" OFF)
set(TILEWRIGHT_BUILD_ONNXRUNTIME OFF CACHE STRING
    "Build the ONNX Runtime provider: ON, OFF, or AUTO for if its headers can be had")
option(TILEWRIGHT_BUILD_LITERT "Build the LiteRT delegate" OFF)
option(TILEWRIGHT_FORMAT_KERNELS "Run clang-format on the generated kernels" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# Results must be the ones that the source spells, so the compiler may not fuse operations itself.
add_compile_options(-Wall -Wextra -ffp-contract=off)

include(GNUInstallDirs)
include(cmake/Backend.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Kernels.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
add_library(tilewright_objects OBJECT ${sources} ${TILEWRIGHT_KERNEL_SOURCES})
target_compile_definitions(tilewright_objects PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
# -O3 only unrolls what the templates have unrolled already, at twice the size and build time.
# A parent project may name no build type at all.
target_compile_options(tilewright_objects PRIVATE $<$<NOT:$<CONFIG:Debug,MinSizeRel,Sanitize>>:-O2>)
# Their plain loops pass over every weight at start-up, and need the vectors that -O3 gives them.
set_source_files_properties(src/operators/gemm/balance.cc src/operators/gemm/int16.cc
  src/operators/gemm/paired.cc src/operators/quantized/weights.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
# These check descriptors, rewrite graphs and choose plans. A run spends next to no time in them.
set(cold_operators
  attention/attention conv/* elementwise/elementwise elementwise/expression filter/filter
  gemm/constant_matrix gemm/matmul layout/depth_to_space layout/packing layout/transpose
  norm/group_norm norm/layer_norm norm/normalization pad/pad pool/pool reduce/reduce reduce/tiling
  resize/resize volumes window winograd/standalone winograd/tile)
list(TRANSFORM cold_operators REPLACE ".+" "src/operators/\\0.cc")
file(GLOB cold_sources src/api/*.cc src/graph/*.cc ${cold_operators})
list(FILTER cold_sources EXCLUDE REGEX "plans?[.]cc$")
set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
# Only loops gain from alignment.
target_compile_options(tilewright_objects PRIVATE
  "$<$<CXX_COMPILER_ID:GNU>:-fno-align-jumps;-fno-align-functions>")
target_include_directories(tilewright_objects PUBLIC include . "${TILEWRIGHT_GENERATED}")
target_link_libraries(tilewright_objects PUBLIC cpuinfo pthreadpool fp16)

add_library(tilewright SHARED $<TARGET_OBJECTS:tilewright_objects>)
add_library(tilewright_static STATIC $<TARGET_OBJECTS:tilewright_objects>)
add_library(tilewright::tilewright ALIAS tilewright)
add_library(tilewright::tilewright_static ALIAS tilewright_static)
foreach(library tilewright tilewright_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE "$<BUILD_INTERFACE:cpuinfo;pthreadpool>")
  set_target_properties(${library} PROPERTIES OUTPUT_NAME tilewright)
endforeach()
# A project in C alone does not know what the static library needs of C++.
set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER cxx_runtime INCLUDE REGEX "c\\+\\+|^m$")
list(TRANSFORM cxx_runtime PREPEND -l)
target_link_libraries(tilewright_static INTERFACE "$<$<LINK_LANGUAGE:C>:${cxx_runtime}>")
set_target_properties(tilewright PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_options(tilewright PRIVATE LINKER:--gc-sections
  "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")

# Relocating the kernel tables would take a twenty-fifth of the file. Older loaders lack the short form.
include(CheckCXXSourceCompiles)
block()
  set(CMAKE_REQUIRED_LINK_OPTIONS -Wl,-z,pack-relative-relocs,--fatal-warnings)
  check_cxx_source_compiles("#include <features.h>
    static_assert(__GLIBC_PREREQ(2, 36)); int main() {}" TILEWRIGHT_PACKS_RELOCATIONS)
endblock()
if(TILEWRIGHT_PACKS_RELOCATIONS)
  target_link_options(tilewright PRIVATE LINKER:-z,pack-relative-relocs)
endif()

# For the project's own programs, which also reach the kernel table.
add_library(tilewright_internal INTERFACE)
target_include_directories(tilewright_internal INTERFACE . "${TILEWRIGHT_GENERATED}")
target_link_libraries(tilewright_internal INTERFACE tilewright_static)

if(TILEWRIGHT_BUILD_TOOLS)
  add_subdirectory(bench)
  add_subdirectory(examples)
endif()
if(TILEWRIGHT_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(TILEWRIGHT_BUILD_ONNXRUNTIME)
  add_subdirectory(integrations/onnxruntime)
endif()
if((TILEWRIGHT_BUILD_LITERT OR TILEWRIGHT_BUILD_PYTHON) AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  add_subdirectory(integrations/litert)
endif()
if(TILEWRIGHT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()
