// Softmax and the norms in a graph: where they run, and the spelled-out forms that it recognises.
#include <numeric>

#include "test/support/graph_case.h"
#include "test/support/norms.h"

namespace tw::test {
namespace {

using Names = std::vector<std::string>;
const std::vector<int32_t> kToNhwc = {0, 2, 3, 1}, kToNchw = {0, 3, 1, 2};

template <class Case>
Known norm_of(GraphCase& net, const Case& norm, const Known& x) {
  return net.apply("norm", norm.create(), {x}, norm.exact(x));
}

// An NCHW value that is NHWC in memory, as a convolution leaves it.
Known interleaved_input(GraphCase& net) { return net.transpose(net.input({2, 5, 7, 24}), kToNchw); }

Known scaled_and_biased(GraphCase& net, const Known& x, const Shape& shape) {
  return net.function(TW_ADD,
                      {net.function(TW_MULTIPLY, {net.constant(shape), x}), net.constant(shape)});
}

enum class Spelling : uint8_t { divide, two_subtractions, reciprocal, power };

struct Spelled {
  Known result, variance;
};

Spelled spelled_norm(GraphCase& net, const Known& x, const std::vector<int32_t>& axes,
                     bool rms = false, Spelling spelling = Spelling::divide) {
  const Known mean = rms ? x : net.reduce(x, TW_REDUCE_MEAN, axes, true);
  const auto deviation = [&] { return rms ? x : net.function(TW_SUBTRACT, {x, mean}); };
  const Known d = deviation();
  const Known square =
      chance(0.5) ? net.function(TW_MULTIPLY, {d, d}) : net.function(TW_POWER, {d, net.number(2)});
  const Known variance = net.reduce(square, TW_REDUCE_MEAN, axes, true);
  const Known sum = net.function(TW_ADD, {variance, net.number(0.125)});
  if (spelling == Spelling::power)
    return {net.function(TW_MULTIPLY, {net.function(TW_POWER, {sum, net.number(-0.5)}), d}),
            variance};
  const Known root = net.function(TW_SQRT, {sum});
  if (spelling == Spelling::reciprocal)
    return {net.function(TW_MULTIPLY, {d, net.function(TW_DIVIDE, {net.number(1), root})}),
            variance};
  return {net.function(TW_DIVIDE, {spelling == Spelling::divide ? d : deviation(), root}),
          variance};
}

Known spelled_group_norm(GraphCase& net, const Known& x, size_t groups) {
  const Known grouped = net.reshape(x, {x.shape[0], groups, x.values.size() / x.shape[0] / groups});
  const GroupNormCase instance = {.channels = groups,
                                  .groups = groups,
                                  .affine = ScaleAndBias::random(groups),
                                  .channels_first = true};
  return net.reshape(norm_of(net, instance, grouped), x.shape);
}

TEST(NormGraph, SoftmaxRunsOnItsInputAsItLies) {
  for (const int32_t axis : {0, 1, 2, -1}) {
    GraphCase net;
    net.output(net.transpose(norm_of(net, SoftmaxCase{axis}, interleaved_input(net)), kToNhwc));
    EXPECT_EQ(net.steps(), Names({"norm"}));
    net.check();
  }
}

TEST(NormGraph, GroupNormRunsOnItsInputAsItLiesAndJoinsAnActivation) {
  for (const tw_type type : {TW_F32, TW_F16}) {
    for (const bool planar : {false, true}) {
      GraphCase net(type);
      const Known x = planar ? net.input({2, 24, 5, 7}) : interleaved_input(net);
      const GroupNormCase norm = {
          .channels = 24, .groups = 4, .affine = ScaleAndBias::random(24), .channels_first = true};
      const Known y = net.function(TW_ADD, {net.function(TW_SILU, {norm_of(net, norm, x)}), x});
      net.output(planar ? y : net.transpose(y, kToNhwc));
      EXPECT_EQ(net.steps(), Names({"norm", "norm", "norm + silu + add"}));
      net.check();
    }
  }
}

TEST(NormGraph, ASpelledLayerNormIsOneStep) {
  using enum Spelling;
  for (const Spelling spelling : {divide, two_subtractions, reciprocal, power}) {
    for (int variant = 0; variant < 8; ++variant) {
      const bool rms = (variant & 1) != 0, affine = (variant & 2) != 0,
                 two_axes = (variant & 4) != 0;
      GraphCase net(chance(0.7) ? TW_F32 : TW_F16);
      const Known y =
          spelled_norm(net, net.input({3, 5, 20}), {two_axes ? 1 : 2, 2}, rms, spelling).result;
      net.output(affine ? scaled_and_biased(net, y, two_axes ? Shape{5, 20} : Shape{20}) : y);
      EXPECT_EQ(net.steps().size(), 1) << net.listing();
      net.check();
    }
  }
}

TEST(NormGraph, ANormOfChannelsIsOneStepOnlyWhereTheyAreInnermost) {
  for (const bool planar : {false, true}) {
    GraphCase net;
    const Known x = planar ? net.input({2, 24, 5, 7}) : interleaved_input(net);
    const Known y = scaled_and_biased(net, spelled_norm(net, x, {1}).result, {24, 1, 1});
    net.output(planar ? y : net.transpose(y, kToNhwc));
    EXPECT_EQ(net.steps().size() == 1, !planar);
    net.check();
  }
}

TEST(NormGraph, AValueWithAnotherReaderIsKept) {
  for (const bool inside : {false, true}) {
    GraphCase net;
    const Spelled norm = spelled_norm(net, net.input({6, 20}), {1});
    net.output(scaled_and_biased(net, norm.result, {20}));
    net.output(net.function(TW_ABS, {inside ? norm.variance : norm.result}));
    EXPECT_EQ(net.steps().size() == 3, !inside);
    net.check();
  }
}

TEST(NormGraph, AScaleOnAnotherAxisStaysOutside) {
  GraphCase net;
  net.output(scaled_and_biased(net, spelled_norm(net, net.input({20, 20}), {1}).result, {20, 1}));
  EXPECT_EQ(net.steps().size(), 2);
  net.check();
}

TEST(NormGraph, ASpelledGroupNormCopiesNothing) {
  for (const bool planar : {false, true}) {
    for (const bool affine : {false, true}) {
      GraphCase net;
      Known y =
          spelled_group_norm(net, planar ? net.input({2, 24, 5, 7}) : interleaved_input(net), 4);
      if (affine) y = net.function(TW_SILU, {scaled_and_biased(net, y, {24, 1, 1})});
      net.output(planar ? y : net.transpose(y, kToNhwc));
      EXPECT_EQ(net.steps().size(), 3) << testing::PrintToString(net.steps());
      net.check();
    }
  }
}

TEST(NormGraph, GroupsThatSplitAChannelAreNotAGroupNorm) {
  GraphCase net;
  net.output(
      scaled_and_biased(net, spelled_group_norm(net, net.input({2, 3, 4, 5}), 2), {3, 1, 1}));
  net.check();
}

TEST(NormGraph, RandomLayouts) {
  for (int i = 0; i < cases(600) && !HasFailure(); ++i) {
    GraphCase net;
    Shape shape(pick(2, 5));
    for (size_t& length : shape) length = pick(1, 6);
    std::vector<int32_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    for (size_t k = 0; k < order.size(); ++k)
      std::swap(order[k], order[chance(0.5) ? k : pick(0, k)]);
    Known x = net.transpose(net.input(shape, random_outer_gaps(shape)), order);
    const size_t axis = pick(0, x.rank() - 1);
    if (chance(0.3)) x = net.slice(x, axis, 0, (x.shape[axis] + 1) / 2, 2);
    const bool first = chance(0.5);
    const size_t channels = x.shape[first ? 1 : x.rank() - 1];
    switch (pick(0, 4)) {
      case 0:
        x = norm_of(net, SoftmaxCase{static_cast<int32_t>(axis), chance(0.5)}, x);
        break;
      case 1:
        x = norm_of(net, LayerNormCase{.axis_count = axis + 1}, x);
        break;
      case 2:
        x = spelled_norm(net, x, {static_cast<int32_t>(axis)}, chance(0.5)).result;
        break;
      case 3:
        x = spelled_group_norm(net, x, chance(0.5) ? 1 : x.shape[1]);
        break;
      default:
        x = norm_of(net,
                    GroupNormCase{.channels = channels,
                                  .groups = chance(0.5) ? 1 : channels,
                                  .channels_first = first},
                    x);
    }
    Shape parameters(x.rank() - axis, 1);
    parameters[0] = x.shape[axis];
    if (chance(0.5)) x = scaled_and_biased(net, x, parameters);
    net.output(chance(0.3) ? net.concat({x, net.function(TW_RELU, {x})}, axis) : x);
    net.check();
  }
}

}  // namespace
}  // namespace tw::test
