# The provider links nothing of ONNX Runtime, and needs only its headers. No wheel has them, so they
# come from conda-forge unless the system has its own.
set(prefix "${PROJECT_BINARY_DIR}/onnxruntime")
macro(find_headers)
  find_path(onnxruntime_INCLUDE_DIR onnxruntime_ep_c_api.h HINTS "${prefix}/include"
            PATH_SUFFIXES onnxruntime onnxruntime/core/session)
endmacro()
find_headers()
find_program(conda_client NAMES micromamba mamba conda)
set(package "onnxruntime-cpp=1.24.2=*cpu")
if(NOT onnxruntime_INCLUDE_DIR AND SKBUILD)
  execute_process(COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/fetch_headers.py"
                          "${package}" "${prefix}")
  find_headers()
endif()
if(NOT onnxruntime_INCLUDE_DIR AND conda_client)
  message(STATUS "Installing ONNX Runtime's headers with ${conda_client}")
  execute_process(COMMAND "${conda_client}" create --yes --quiet --no-deps --prefix "${prefix}"
                          --override-channels --channel conda-forge "${package}")
  find_headers()
endif()
if(NOT onnxruntime_INCLUDE_DIR)
  set(problem "The ONNX Runtime provider needs the headers of ONNX Runtime 1.24. Install micromamba, "
              "mamba or conda, which fetches them, or set onnxruntime_INCLUDE_DIR.")
  if(TILEWRIGHT_BUILD_ONNXRUNTIME STREQUAL AUTO)
    message(WARNING ${problem} " Building without it.")
    return()
  endif()
  message(FATAL_ERROR ${problem})
endif()

tilewright_add_backend(onnxruntime)
target_include_directories(tilewright_onnxruntime SYSTEM PRIVATE "${onnxruntime_INCLUDE_DIR}")
target_compile_definitions(tilewright_onnxruntime PRIVATE ORT_API_MANUAL_INIT)

# The test links this with the ONNX Runtime of its Python package.
if(TILEWRIGHT_BUILD_TESTS)
  add_library(onnxruntime_example STATIC "${PROJECT_SOURCE_DIR}/examples/onnxruntime.cc")
  target_include_directories(onnxruntime_example SYSTEM PRIVATE "${onnxruntime_INCLUDE_DIR}")
  target_compile_options(onnxruntime_example PRIVATE -O0)
endif()
