// Values are small integers, so every order of summation gives the exact result.
#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

class DepthwiseTester {
 public:
  DepthwiseTester& outputs(size_t count) { return outputs_ = count, *this; }
  DepthwiseTester& channels(size_t count) { return channels_ = count, *this; }

  void test(const DepthwiseKernel& kernel) const {
    SCOPED_TRACE(testing::Message() << outputs_ << " outputs of " << channels_ << " channels");
    const size_t lanes = kernel.lanes, vectors = (channels_ + lanes - 1) / lanes;
    const size_t row_count = pick(0, 4), columns = (outputs_ - 1) * kernel.stride + kernel.taps;
    const size_t weight_count = row_count * kernel.taps;

    std::vector<LaneSources> sources(vectors);
    std::vector<size_t> source(channels_);
    for (size_t c = 0; c < channels_; ++c) {
      LaneSources& vector = sources[c / lanes];
      if (c % lanes == 0) {
        vector.channels = pick(1, std::min(lanes, channels_));
        vector.first_channel = pick(0, channels_ - vector.channels);
      }
      vector.lanes[c % lanes] = static_cast<int32_t>(pick(0, vector.channels - 1));
      source[c] = kernel.permutes ? vector.first_channel + vector.lanes[c % lanes] : c;
    }
    const Values x = integers(row_count * columns * channels_, -3, 3),
                 w = integers(vectors * weight_count * lanes, -3, 3);
    const Values bias = integers(vectors * lanes, -9, 9),
                 residual = integers(outputs_ * channels_, -9, 9);
    const Tensor x_data(TW_F32, {row_count, columns, channels_}, random_gaps(2), x),
        w_data(TW_F32, {w.size()}, {}, w);
    const Tensor bias_data(TW_F32, {bias.size()}, {}, bias);
    const Tensor residual_data(TW_F32, {outputs_, channels_}, random_gaps(1), residual);
    const Tensor out(TW_F32, {outputs_, channels_}, random_gaps(1));
    std::vector<DepthwiseRow> rows;
    for (size_t r = 0; r < row_count; ++r) {
      const uint32_t all = (1U << columns) - 1;
      rows.push_back({x_data.data() + r * x_data.stride(0) / 4, r * kernel.taps,
                      chance(0.5) ? all : static_cast<uint32_t>(pick(0, all))});
    }
    const DepthwiseArgs args = {outputs_,
                                channels_,
                                rows.data(),
                                row_count,
                                x_data.stride(1),
                                sources.data(),
                                w_data.data(),
                                weight_count,
                                bias_data.data(),
                                chance(0.5) ? residual_data.data() : nullptr,
                                residual_data.stride(0),
                                out.data(),
                                out.stride(0),
                                random_clamp()};
    kernel.run(args);

    Values expected;
    for (size_t i = 0; i < outputs_; ++i) {
      for (size_t c = 0; c < channels_; ++c) {
        double sum = bias[c] + (args.residual != nullptr ? residual[i * channels_ + c] : 0);
        for (size_t k = 0; k < weight_count; ++k) {
          const size_t r = k / kernel.taps, column = i * kernel.stride + k % kernel.taps;
          if ((rows[r].live_columns >> column & 1) == 0) continue;
          sum += x[(r * columns + column) * channels_ + source[c]] *
                 w[(c / lanes * weight_count + k) * lanes + c % lanes];
        }
        expected.push_back(clamped(sum, args.clamp));
      }
    }
    ASSERT_TRUE(near(out.values(), expected));
  }

 private:
  size_t outputs_ = 1, channels_ = 1;
};

TW_KERNEL_SUITE(Depthwise, DepthwiseKernel);

TEST_P(Depthwise, EveryWidthAndTail) {
  for (size_t outputs = 1; outputs <= kernel().max_outputs; ++outputs) {
    for (size_t channels = 1; channels <= 2 * kernel().lanes + 1; ++channels) {
      DepthwiseTester().outputs(outputs).channels(channels).test(kernel());
    }
  }
}

}  // namespace
}  // namespace tw::test
