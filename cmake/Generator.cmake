# Runs the generator at configure time, since it decides which sources there are.

# The first python3 on PATH may not be the one that has Jinja2.
function(tilewright_runs_generator result python)
  execute_process(COMMAND "${python}" -c "import jinja2, tomllib"
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
get_filename_component(python_folder "${Python_EXECUTABLE}" DIRECTORY)
find_program(generator_python python3 HINTS ${python_folder} NO_CACHE NO_CMAKE_FIND_ROOT_PATH
             VALIDATOR tilewright_runs_generator)
if(NOT generator_python)
  message(FATAL_ERROR "Tilewright's generator needs Python 3.11 or later, with Jinja2. "
                      "On Debian and Ubuntu, install python3-jinja2.")
endif()

file(GLOB_RECURSE generator_inputs CONFIGURE_DEPENDS
     ukernels/*.j2 ukernels/*.toml scripts/ukgen/*.j2 scripts/ukgen/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator_inputs})
if(TILEWRIGHT_FORMAT_KERNELS)
  set(format_flag --format)
endif()
execute_process(COMMAND "${generator_python}" -B -m ukgen "${TILEWRIGHT_GENERATED}" ${format_flag}
                WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/scripts" COMMAND_ERROR_IS_FATAL ANY)

# The last commit with its generated sources, which builds with no Python.
set(archive tilewright-${PROJECT_VERSION})
add_custom_target(tilewright_source_archive
  COMMAND "${CMAKE_COMMAND}" -E rm -rf ${archive}
  COMMAND git -C "${PROJECT_SOURCE_DIR}" archive --prefix=${archive}/ HEAD | tar x
  COMMAND "${CMAKE_COMMAND}" -E chdir ${archive}/scripts "${generator_python}" -B -m ukgen ../generated
  COMMAND "${CMAKE_COMMAND}" -E tar czf ${archive}.tar.gz ${archive}
  WORKING_DIRECTORY "${PROJECT_BINARY_DIR}" VERBATIM)
