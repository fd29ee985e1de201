// Runs operators through the C API, checking what holds for all of them.
#pragma once

#include <string>

#include "src/dispatch/machine.h"
#include "test/support/tensor.h"

namespace tw::test {

struct RunOptions {
  std::string algorithm = "auto";
  Shape output_gaps = {};
  const Tensor* residual = nullptr;
  bool in_place = false;  // the residual is copied to the output, and read from there
  const Tensor *right = nullptr, *value = nullptr, *mask = nullptr;
  tw_precision precision = TW_FULL;
};

struct Result {
  Shape shape;
  Values values;
  std::string algorithm;
  Values indices = {};
};

// Runs on one thread and on several, with a guarded workspace of canaries, and checks that the
// outputs are identical.
Result run(const client::Operator& op, const Tensor& input, const RunOptions& options = {});

// This machine, but one on which the small problems of tests are worth many threads.
Machine eager_machine();

// Takes as many items as a plan has, however few CPUs there are to run them.
const tw_executor& wide_executor();

tw_plan_desc plan_desc(tw_type type, const Shape& shape);

// Whether `call` throws a client::Error with this status, whose message holds `words`.
testing::AssertionResult fails(tw_status status, const std::string& words,
                               const std::function<void()>& call);

}  // namespace tw::test

#define EXPECT_INVALID(words, ...) \
  EXPECT_TRUE(fails(TW_INVALID_ARGUMENT, words, [&] { __VA_ARGS__; }))
#define EXPECT_UNSUPPORTED(words, ...) \
  EXPECT_TRUE(fails(TW_UNSUPPORTED, words, [&] { __VA_ARGS__; }))
