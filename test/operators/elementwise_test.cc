// Elementwise operators: broadcasting, strides and types. The kernels' tests check their accuracy.
#include <deque>

#include "test/support/array.h"
#include "test/support/exact.h"
#include "test/support/functions.h"
#include "test/support/run.h"

namespace tw::test {
namespace {

client::Operator create(tw_function function, float alpha = 0, float beta = 0,
                        tw_type output_type = TW_TYPE_NONE) {
  const tw_elementwise_desc desc = {sizeof desc, function, alpha, beta, output_type, {}, {}, {}};
  return client::create(tw_elementwise_create, &desc);
}

Values converted(const client::Operator& op, tw_type type, const Values& values) {
  return run(op, Tensor(type, {values.size()}, {}, values)).values;
}

Shape broadcastable_to(Shape shape) {
  if (chance(0.4)) return shape;
  shape.erase(shape.begin(), shape.begin() + static_cast<ptrdiff_t>(pick(0, shape.size())));
  for (size_t& length : shape) length = chance(0.4) ? 1 : length;
  return shape;
}

TEST(Elementwise, Quantized) {
  for (int i = 0; i < cases(400); ++i) {
    tw_elementwise_desc desc = TW_ELEMENTWISE_DESC_INIT;
    desc.function = pick_from<tw_function>(
        {TW_ADD, TW_SUBTRACT, TW_MULTIPLY, TW_MAX, TW_RELU, TW_SILU, TW_TANH, TW_LOG});
    const auto any_bytes = [] { return pick_from<tw_type>({TW_S8, TW_U8}); };
    desc.output_type = any_bytes(),
    desc.output_quantization = random_quantization(desc.output_type);
    Shape shape(pick(1, 4));
    for (size_t& length : shape) length = pick(1, 4);
    shape[pick(0, shape.size() - 1)] = pick(1, chance(0.1) ? 5000 : 150);
    std::vector<Array> inputs;
    std::deque<Tensor> tensors;
    while (inputs.size() < arity_of(desc.function)) {
      const Shape own = broadcastable_to(shape);
      const tw_type type = any_bytes();
      tw_quantization& from = inputs.empty() ? desc.input_quantization : desc.right_quantization;
      from = random_quantization(type), from.scale /= 4;
      inputs.push_back({own, random_values(type, product(own))});
      tensors.emplace_back(type, own, random_outer_gaps(own), inputs.back().values);
      for (double& value : inputs.back().values) value = from.scale * (value - from.zero_point);
    }
    const Array exact = mapped(desc.function, inputs, 0, 0);
    Expected expected = {.type = desc.output_type, .output = desc.output_quantization};
    for (const double value : exact.values) expected.add(value);
    const Result result = run(client::create(tw_elementwise_create, &desc), tensors[0],
                              {.output_gaps = random_outer_gaps(exact.shape),
                               .right = inputs.size() > 1 ? &tensors[1] : nullptr});
    ASSERT_TRUE(expected.matches(result.values)) << tw_function_name(desc.function);
  }
}

TEST(Elementwise, QuantizedRefusals) {
  const auto refuse = [](tw_type type, const auto& change) {
    tw_elementwise_desc desc = TW_ELEMENTWISE_DESC_INIT;
    desc.function = TW_SILU, desc.output_type = TW_U8;
    change(desc);
    converted(client::create(tw_elementwise_create, &desc), type, {1});
  };
  EXPECT_INVALID("it must be s8 or u8", refuse(TW_F32, [](auto&) {}));
  EXPECT_INVALID("input zero point is 200",
                 refuse(TW_S8, [](auto& d) { d.input_quantization.zero_point = 200; }));
  EXPECT_INVALID("output scale is 0",
                 refuse(TW_U8, [](auto& d) { d.output_quantization.scale = 0; }));
  EXPECT_INVALID("multiply_add gives f32 or f16",
                 refuse(TW_U8, [](auto& d) { d.function = TW_MULTIPLY_ADD; }));
}

TEST(Elementwise, RandomShapes) {
  for (int i = 0; i < cases(1500); ++i) {
    const auto function = static_cast<tw_function>(chance(0.5) ? pick(TW_ADD, TW_MULTIPLY_ADD)
                                                               : pick(TW_CLAMP, TW_CAST));
    const tw_type type = chance(0.7) ? TW_F32 : TW_F16;
    Shape shape(pick(0, 5));
    for (size_t& length : shape) length = pick(chance(0.02) ? 0 : 1, 4);
    if (!shape.empty()) shape[pick(0, shape.size() - 1)] = pick(1, chance(0.1) ? 1500 : 70);
    std::vector<Array> inputs;
    std::deque<Tensor> tensors;
    while (inputs.size() < arity_of(function)) {
      const Shape own = broadcastable_to(shape);
      inputs.push_back({own, random_values(type, product(own))});
      add_specials(type, inputs.back().values);
      tensors.emplace_back(type, own, random_outer_gaps(own), inputs.back().values);
    }
    const Array exact = mapped(function, inputs, 0.25, 0.75);
    SCOPED_TRACE(tw_function_name(function) + testing::PrintToString(inputs[0].shape) +
                 testing::PrintToString(inputs.back().shape));

    const Result result = run(create(function, 0.25F, 0.75F), tensors[0],
                              {.output_gaps = random_outer_gaps(exact.shape),
                               .residual = inputs.size() > 2 ? &tensors[2] : nullptr,
                               .right = inputs.size() > 1 ? &tensors[1] : nullptr});
    Expected expected = {type};
    for (const double value : exact.values) {
      const auto rounded = static_cast<float>(value);
      expected.add(std::isinf(rounded) ? rounded : value, 1e-6 * (1 + std::abs(value)));
    }
    ASSERT_EQ(result.shape, exact.shape);
    ASSERT_TRUE(expected.matches(result.values));
  }
}

TEST(Elementwise, TheOutputMayBeAnInput) {
  for (const tw_type type : {TW_F32, TW_F16}) {
    const Values x = integers(5000, -30, 30);
    const Tensor both(type, {50, 100}, {3}, x);
    tw_plan_desc desc = TW_PLAN_DESC_INIT;
    desc.input = desc.right = desc.output = both.layout();
    const client::Plan plan(create(TW_MULTIPLY), desc);
    tw_buffers buffers = client::buffers(both.data(), both.data());
    buffers.right = both.data();
    plan.run(buffers, GuardedBytes(plan.info().workspace_bytes).data());
    EXPECT_EQ(both.values(), mapped(TW_MULTIPLY, {{{5000}, x}, {{5000}, x}}).values);
  }
}

TEST(Elementwise, CastsTruncateAndSaturate) {
  const Values x = {-300, -1.9, -0.5, 0.9, 2.5, 200.7, 1e30, NAN};
  EXPECT_EQ(converted(create(TW_CAST, 0, 0, TW_S8), TW_F32, x),
            Values({-128, -1, 0, 0, 2, 127, 127, 0}));
  EXPECT_EQ(converted(create(TW_CAST, 0, 0, TW_U8), TW_F32, x),
            Values({0, 0, 0, 0, 2, 200, 255, 0}));
  EXPECT_EQ(converted(create(TW_CAST, 0, 0, TW_F16), TW_F32, {2049, 2051, 65520}),
            Values({2048, 2052, INFINITY}));
  EXPECT_EQ(converted(create(TW_CAST), TW_S8, {-128, 127}), Values({-128, 127}));
}

TEST(Elementwise, QuantizeRoundsTiesToEven) {
  EXPECT_EQ(converted(create(TW_QUANTIZE, 2, 10, TW_U8), TW_F32, {1, 3, -5, -100, INFINITY, NAN}),
            Values({10, 12, 8, 0, 255, 10}));
  EXPECT_EQ(converted(create(TW_DEQUANTIZE, 0.5, -3), TW_S8, {-128, -3, 127}),
            Values({-62.5, 0, 65}));
}

TEST(Elementwise, ActivationsAtTheExtremes) {
  for (const tw_function function : {TW_SILU, TW_GELU, TW_GELU_TANH})
    EXPECT_TRUE(
        near(converted(create(function), TW_F32, {-1e30, INFINITY, NAN}), {0, INFINITY, NAN}));
}

TEST(Elementwise, Refusals) {
  const Tensor x(TW_F32, {2, 3}), y(TW_F32, {2}), bytes(TW_U8, {2});
  EXPECT_INVALID("function is 99", create(99));
  EXPECT_INVALID("clamp", create(TW_CLAMP, 2, 1));
  EXPECT_INVALID("scale", create(TW_QUANTIZE, 0, 0, TW_U8));
  EXPECT_INVALID("[2, 3]", run(create(TW_ADD), x, {.right = &y}));
  EXPECT_INVALID("right has no type", run(create(TW_ADD), x));
  EXPECT_INVALID("type u8", run(create(TW_EXP), bytes));
}

}  // namespace
}  // namespace tw::test
