find_package(GTest REQUIRED)
# Test bodies are mostly GoogleTest's macros, which are slow to optimise.
add_compile_options(-O1)

file(GLOB sources CONFIGURE_DEPENDS support/*.cc)
add_library(tilewright_test_support STATIC ${sources})
target_link_libraries(tilewright_test_support PUBLIC tilewright_internal GTest::gtest_main pthreadpool fp16)
target_precompile_headers(tilewright_test_support PRIVATE <gtest/gtest.h> <algorithm> <functional> <random>)

function(tilewright_test name pattern)
  file(GLOB sources CONFIGURE_DEPENDS ${pattern})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE tilewright_test_support)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC)
  target_precompile_headers(${name} REUSE_FROM tilewright_test_support)
endfunction()

tilewright_test(kernel_tests kernels/*.cc)
tilewright_test(operator_tests operators/*.cc)
tilewright_test(allocation_tests allocation_test.cc)

add_test(NAME kernels COMMAND kernel_tests --gtest_brief=1)
add_test(NAME allocations COMMAND allocation_tests --gtest_brief=1)
foreach(isa ${TILEWRIGHT_ISAS})
  add_test(NAME operators_${isa} COMMAND operator_tests --gtest_brief=1)
  set_tests_properties(operators_${isa} PROPERTIES ENVIRONMENT TILEWRIGHT_MAX_ISA=${isa} SKIP_RETURN_CODE 77)
endforeach()
