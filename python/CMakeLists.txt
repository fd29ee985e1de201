find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The build folder holds a package that imports, so PYTHONPATH can point here.
set(package "${CMAKE_CURRENT_BINARY_DIR}/tilewright")
file(GLOB sources CONFIGURE_DEPENDS bindings/*.cc)
# A domain of its own keeps the module's settings from other users of nanobind.
nanobind_add_module(_core NB_DOMAIN tilewright NB_SUPPRESS_WARNINGS NOSTRIP ${sources})
target_include_directories(_core PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(_core PRIVATE tilewright_static)
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
nanobind_add_stub(_core_stub MODULE _core OUTPUT "${package}/_core.pyi" PYTHON_PATH "${package}"
                  DEPENDS _core INCLUDE_PRIVATE)
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
     tilewright/*.py tilewright/py.typed)
foreach(module ${modules})
  configure_file(${module} ${module} COPYONLY)
endforeach()

if(SKBUILD)
  install(TARGETS _core DESTINATION tilewright)
  install(FILES "${package}/_core.pyi" DESTINATION tilewright)
endif()
