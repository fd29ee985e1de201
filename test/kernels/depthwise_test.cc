// Values are small integers, so every order of summation gives the exact result.
#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

// Channel vectors, a partial one first, with their weights.
struct Channels {
  Channels(size_t lane_count, size_t channels, size_t weights_each, bool permuted)
      : lanes(lane_count), weight_count(weights_each), span(std::min(lanes, channels)) {
    for (size_t c = 0, count = (channels - 1) % lanes + 1; c < channels;
         c += count, count = lanes) {
      ChannelVector vector = {c, count, permuted ? pick(0, channels - span) : c, {}};
      for (size_t i = 0; i < count; ++i) {
        vector.lanes[i] = static_cast<int32_t>(permuted ? pick(0, span - 1) : i);
        source.push_back(vector.first_input + vector.lanes[i]);
        first_weight.push_back(vectors.size() * weight_count * lanes + i);
      }
      vectors.push_back(vector);
    }
    weights = integers(vectors.size() * weight_count * lanes, -3, 3);
  }

  double weight(size_t channel, size_t index) const {
    return weights[first_weight[channel] + index * lanes];
  }

  size_t lanes, weight_count, span;
  std::vector<ChannelVector> vectors;
  Shape source, first_weight;  // of each channel
  Values weights;
};

// Quantized tensors have zero points, and scales that keep every result an integer.
struct Ends {
  Ends(Type kernel_type, size_t channels)
      : type(api_type(kernel_type)), epilogue(channels + kMaxLanes, true) {
    if (!is_quantized(kernel_type)) return;
    const float middle = type == TW_U8 ? 128 : 0;
    input_zero = middle + 20;
    epilogue.args = {epilogue.scale_data.data(), epilogue.bias_data.data(), {-90, 100}, middle - 9};
    adds = false;
  }

  Values stored(Values x) const {
    for (double& value : x) value += input_zero;
    return x;
  }
  double result(double sum, size_t c, double residual) const {
    if (input_zero == 0) return epilogue(sum, c, adds ? residual : 0);
    return clamped((sum + epilogue.bias[c]) * epilogue.scales[c], epilogue.args.clamp) +
           epilogue.args.zero_point;
  }

  tw_type type;
  RandomEpilogue epilogue;
  float input_zero = 0;
  bool adds = chance(0.5);
};

void test_strips(const DepthwiseKernel& kernel, size_t outputs, size_t channels) {
  SCOPED_TRACE(testing::Message() << outputs << " outputs of " << channels << " channels");
  const size_t strips = pick(1, 2), row_count = pick(0, 4), total = strips * outputs;
  const size_t columns =
      ((strips - 1) * outputs + kernel.max_outputs - 1) * kernel.stride + kernel.taps;
  const Ends ends(kernel.type, channels);
  const Channels lanes(kernel.lanes, channels, row_count * kernel.taps, kernel.permutes);
  const Values x = integers(row_count * columns * channels, -3, 3),
               added = integers(total * channels, 0, 19);
  const Tensor input(ends.type, {row_count, columns, channels}, random_gaps(2), ends.stored(x));
  const Tensor weights(TW_F32, {lanes.weights.size()}, {}, lanes.weights);
  const Tensor residual(ends.type, {total, channels}, random_gaps(1), added),
      out(ends.type, {total, channels}, random_gaps(1));
  std::vector<DepthwiseRow> rows;
  for (size_t r = 0; r < row_count; ++r) {
    rows.push_back({r * kernel.taps, chance(0.5) ? input.data() : nullptr, {}});
    for (size_t j = 0; j < std::min(columns, kMaxStripColumns); ++j) {
      rows[r].columns[j] = input.data<char>() + r * input.stride(0) + j * input.stride(1);
    }
  }
  const DepthwiseArgs args = {outputs,
                              strips,
                              outputs * kernel.stride * input.stride(1),
                              rows.data(),
                              row_count,
                              lanes.vectors.data(),
                              lanes.vectors.size(),
                              lanes.span,
                              lanes.span,
                              weights.data(),
                              lanes.weight_count,
                              ends.adds ? residual.data() : nullptr,
                              residual.stride(0),
                              out.data(),
                              out.stride(0),
                              ends.epilogue.args,
                              ends.input_zero};
  kernel.run(args);

  Values expected;
  for (size_t i = 0; i < total * channels; ++i) {
    const size_t c = i % channels;
    double sum = 0;
    for (size_t k = 0; k < lanes.weight_count; ++k) {
      const size_t column = i / channels * kernel.stride + k % kernel.taps;
      sum +=
          x[(k / kernel.taps * columns + column) * channels + lanes.source[c]] * lanes.weight(c, k);
    }
    expected.push_back(ends.result(sum, c, added[i]));
  }
  ASSERT_TRUE(near(out.values(), expected));
}

TW_KERNEL_SUITE(Depthwise, DepthwiseKernel);

TEST_P(Depthwise, EveryWidthAndTail) {
  for (size_t outputs = 1; outputs <= kernel().max_outputs; ++outputs) {
    for (size_t channels = kernel().type == Type::f32 || kernel().taps == 1 ? 1 : kernel().lanes;
         channels <= 2 * kernel().lanes + 1; ++channels)
      test_strips(kernel(), outputs, channels);
  }
}

void test_slide(const SlideKernel& kernel, size_t outputs, size_t channels) {
  SCOPED_TRACE(testing::Message() << outputs << " outputs of " << channels << " channels");
  const size_t rows = pick(1, 2), first_live = pick(0, 2), stride = kernel.stride;
  const size_t live =
      (outputs - 1) * stride + 3 - first_live - pick(0, std::min<size_t>(outputs, 2));
  const Ends ends(kernel.type, channels);
  const Channels lanes(kernel.lanes, channels, 9, false);
  const Values x = integers(5 * live * channels, -3, 3),
               added = integers(rows * outputs * channels, 0, 19);
  const Tensor input(ends.type, {5, live, channels}, random_gaps(2), ends.stored(x)),
      weights(TW_F32, {lanes.weights.size()}, {}, lanes.weights);
  const Tensor residual(ends.type, {rows, outputs, channels}, random_gaps(2), added),
      out(ends.type, {rows, outputs, channels}, random_gaps(2));
  SlideArgs args = {outputs,
                    rows,
                    {},
                    first_live,
                    live,
                    {input.data(), input.data()},
                    lanes.vectors.data(),
                    lanes.vectors.size(),
                    weights.data(),
                    ends.adds ? residual.data() : nullptr,
                    residual.stride(1),
                    residual.stride(0),
                    out.data(),
                    out.stride(1),
                    out.stride(0),
                    ends.epilogue.args,
                    ends.input_zero};
  for (size_t r = 0; r < 5; ++r)
    args.rows[r] = {input.data<char>() + r * input.stride(0), input.stride(1)};
  kernel.run(args);

  Values expected;
  for (size_t i = 0; i < added.size(); ++i) {
    const size_t c = i % channels, pixel = i / channels;
    double sum = 0;
    for (size_t k = 0; k < 9; ++k) {
      const size_t column = pixel % outputs * stride + k % 3 - first_live;
      if (column < live)
        sum += x[((pixel / outputs * stride + k / 3) * live + column) * channels + c] *
               lanes.weight(c, k);
    }
    expected.push_back(ends.result(sum, c, added[i]));
  }
  ASSERT_TRUE(near(out.values(), expected));
}

TW_KERNEL_SUITE(Slide, SlideKernel);

TEST_P(Slide, EveryWidthAndTail) {
  for (size_t outputs = 1; outputs <= 8; ++outputs) {
    for (size_t channels = kernel().lanes; channels <= 2 * kernel().lanes; ++channels)
      test_slide(kernel(), outputs, channels);
  }
}

}  // namespace
}  // namespace tw::test
