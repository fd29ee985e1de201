add_library(tilewright_workloads STATIC profile/layer.cc profile/model.cc profile/networks.cc
            profile/replay.cc profile/timing.cc profile/values.cc profile/workload.cc)
target_link_libraries(tilewright_workloads PUBLIC tilewright_internal fp16)

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
add_executable(tw-profile profile/main.cc profile/measure.cc profile/options.cc profile/report.cc
               profile/simulate.cc)
target_link_libraries(tw-profile PRIVATE tilewright_workloads CLI11::CLI11 nlohmann_json::nlohmann_json)
# These two are mostly library templates, slow to optimise and not timed.
set_source_files_properties(profile/options.cc profile/report.cc PROPERTIES COMPILE_OPTIONS -O0)
set_target_properties(tw-profile PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

if(TILEWRIGHT_BUILD_TESTS)
  find_package(benchmark REQUIRED)
  foreach(name kernels operators)
    add_executable(bench_${name} ${name}.cc)
    target_link_libraries(bench_${name} PRIVATE tilewright_workloads benchmark::benchmark)
  endforeach()
endif()
