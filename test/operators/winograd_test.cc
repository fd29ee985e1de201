// The standalone transforms of F(4x4, 3x3).
#include <cmath>
#include <numbers>

#include "test/support/conv_case.h"

namespace tw::test {
namespace {

constexpr double r = std::numbers::sqrt2;
// clang-format off
const Values kBt = {1, 0,          -2.5,      0,      1,        0,
                    0, 2 * r / 3,  4. / 3,    -r / 3, -2. / 3,  0,
                    0, -2 * r / 3, 4. / 3,    r / 3,  -2. / 3,  0,
                    0, -r / 12,    -1. / 12,  r / 6,  1. / 6,   0,
                    0, r / 12,     -1. / 12,  -r / 6, 1. / 6,   0,
                    0, 1,          0,         -2.5,   0,        1};
const Values kAt = {1, 1,     1,      1,     1,      0,
                    0, r / 2, -r / 2, r,     -r,     0,
                    0, 0.5,   0.5,    2,     2,      0,
                    0, r / 4, -r / 4, 2 * r, -2 * r, 1};
const Values kG = {1, 0, 0,  1, r / 2, 0.5,  1, -r / 2, 0.5,  1, r, 2,  1, -r, 2,  0, 0, 1};
// clang-format on

// M d M^T, for a square d of this size.
Values sandwich(const Values& m, const Values& d, size_t size) {
  const size_t rows = m.size() / size;
  Values result(rows * rows);
  for (size_t i = 0; i < result.size(); ++i) {
    for (size_t j = 0; j < d.size(); ++j)
      result[i] += m[i / rows * size + j / size] * d[j] * m[i % rows * size + j % size];
  }
  return result;
}

Values sines(size_t count) {
  Values values;
  for (size_t i = 0; i < count; ++i) values.push_back(std::sin(i));
  return values;
}

client::Operator input_transform(const size_t (&padding)[4]) {
  tw_winograd_input_desc desc = TW_WINOGRAD_INPUT_DESC_INIT;
  std::ranges::copy(padding, desc.padding);
  return client::create(tw_winograd_input_create, &desc);
}

client::Operator output_transform(size_t height, size_t width,
                                  const std::vector<float>& bias = {}) {
  const tw_winograd_output_desc desc = {sizeof desc, height, width,
                                        bias.empty() ? nullptr : bias.data(), bias.size()};
  return client::create(tw_winograd_output_create, &desc);
}

TEST(Winograd, Matrices) {
  float bt[36], at[24], g[18];
  tw_winograd_matrices(bt, at, nullptr);
  tw_winograd_matrices(nullptr, nullptr, g);
  EXPECT_TRUE(near({bt, bt + 36}, kBt, 2e-7));
  EXPECT_TRUE(near({at, at + 24}, kAt, 2e-7));
  EXPECT_TRUE(near({g, g + 18}, kG, 2e-7));
}

TEST(Winograd, OneTileOfSines) {
  Values padded(36);
  for (size_t i = 0; i < 16; ++i) padded[(i / 4 + 1) * 6 + i % 4 + 1] = std::sin(i);
  for (const auto& [type, tolerance] : {std::pair(TW_F32, 1e-5), {TW_F16, 1e-2}}) {
    const Result in = run(input_transform({1, 1, 1, 1}), Tensor(type, {1, 4, 4, 1}, {}, sines(16)));
    EXPECT_EQ(in.shape, Shape({1, 36, 1, 1}));
    EXPECT_TRUE(near(in.values, sandwich(kBt, padded, 6), tolerance));
    const Result out = run(output_transform(4, 4), Tensor(type, {1, 36, 1, 1}, {}, sines(36)));
    EXPECT_TRUE(near(out.values, sandwich(kAt, sines(36), 6), tolerance));
    const Result weights =
        run(client::create(tw_winograd_weights_create), Tensor(type, {1, 3, 3, 1}, {}, sines(9)));
    EXPECT_TRUE(near(weights.values, sandwich(kG, sines(9), 3), tolerance));
  }
}

TEST(Winograd, StagesMakeAConvolution) {
  for (int i = 0; i < cases(16); ++i) {
    const tw_type type = i % 2 == 0 ? TW_F32 : TW_F16;
    ConvCase conv = ConvCase()
                        .image(pick(1, 2), pick(3, 11), pick(3, 11))
                        .channels(pick(1, 80), pick(1, i < 14 ? 9 : 80))
                        .kernel(3, 3);
    for (size_t& padding : conv.window.padding) padding = pick(0, 7);
    conv.randomize().bias = gaussian(conv.outputs);
    const Result v = run(input_transform(conv.window.padding),
                         Tensor(type, conv.input_shape(), random_gaps(3), conv.x),
                         {.output_gaps = random_gaps(3)});
    const Result u =
        run(client::create(tw_winograd_weights_create),
            Tensor(type, {conv.outputs, 3, 3, conv.inputs}, random_gaps(3), conv.weights));

    const Shape shape = conv.output_shape(),
                planes = {conv.batch, 36, (shape[1] + 3) / 4 * ((shape[2] + 3) / 4), conv.outputs};
    ASSERT_EQ(v.shape, Shape({conv.batch, 36, planes[2], conv.inputs}));
    Values m(product(planes));
    for (size_t j = 0; j < m.size(); ++j) {
      const size_t row = j / conv.outputs,
                   filter = row / planes[2] % 36 * conv.outputs + j % conv.outputs;
      for (size_t c = 0; c < conv.inputs; ++c)
        m[j] += v.values[row * conv.inputs + c] * u.values[filter * conv.inputs + c];
    }
    const Result y = run(output_transform(shape[1], shape[2], floats(conv.bias)),
                         Tensor(type, planes, random_gaps(3), m), {.output_gaps = random_gaps(3)});
    const ConvCase::Exact exact = conv.exact();
    EXPECT_TRUE(near(y.values, exact.values, (type == TW_F32 ? 2e-5 : 1e-2) * exact.largest))
        << conv;
  }
}

TEST(Winograd, RefusesWrongShapes) {
  EXPECT_INVALID("output height", run(input_transform({0, 0, 0, 0}), Tensor(TW_F32, {1, 2, 4, 1})));
  EXPECT_INVALID("f32 or f16", run(input_transform({0, 0, 0, 0}), Tensor(TW_S8, {1, 4, 4, 1})));
  EXPECT_INVALID("[N, 36, 2, C]", run(output_transform(4, 5), Tensor(TW_F32, {1, 36, 1, 1})));
  EXPECT_INVALID("bias has 2", run(output_transform(4, 4, {1, 2}), Tensor(TW_F32, {1, 36, 1, 3})));
  EXPECT_INVALID("height is 0", output_transform(0, 4));
  EXPECT_INVALID("[O, 3, 3, I]",
                 run(client::create(tw_winograd_weights_create), Tensor(TW_F32, {1, 3, 5, 1})));
}

}  // namespace
}  // namespace tw::test
