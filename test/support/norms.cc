#include "test/support/norms.h"

#include "test/support/exact.h"

namespace tw::test {
namespace {

// Which set, or which parameter, an element belongs to, given its place in row-major order.
using Label = std::function<size_t(size_t)>;

const float* data_or_null(const std::vector<float>& values) {
  return values.empty() ? nullptr : values.data();
}

size_t elements_from(const Shape& shape, size_t axis) {
  return product(Shape(shape.begin() + static_cast<ptrdiff_t>(axis), shape.end()));
}

Array normalised(Array x, const Label& set, const Label& parameter, const ScaleAndBias& affine,
                 double epsilon, bool rms) {
  Values& v = x.values;
  Values counts(v.size()), sums(v.size()), squares(v.size());
  for (size_t i = 0; i < v.size(); ++i) ++counts[set(i)], sums[set(i)] += rms ? 0 : v[i];
  for (size_t i = 0; i < v.size(); ++i)
    v[i] -= sums[set(i)] / counts[set(i)], squares[set(i)] += v[i] * v[i];
  for (size_t i = 0; i < v.size(); ++i) {
    v[i] /= std::sqrt(squares[set(i)] / counts[set(i)] + epsilon);
    if (!affine.scale.empty()) v[i] *= affine.scale[parameter(i)];
    if (!affine.bias.empty()) v[i] += affine.bias[parameter(i)];
  }
  return x;
}

}  // namespace

ScaleAndBias ScaleAndBias::random(size_t count) {
  return {floats(gaussian(chance(0.7) ? count : 0)), floats(gaussian(chance(0.7) ? count : 0))};
}

client::Operator SoftmaxCase::create() const {
  const tw_softmax_desc desc = {sizeof desc, axis, log};
  return client::create(tw_softmax_create, &desc);
}

Array SoftmaxCase::exact(const Array& x) const {
  const size_t own = axis < 0 ? x.rank() + axis : axis;
  const size_t inner = elements_from(x.shape, own + 1), block = elements_from(x.shape, own);
  const auto line = [&](size_t i) { return i / block * inner + i % inner; };
  Array y = x;
  Values& v = y.values;
  Values maxima(v.size(), -INFINITY), sums(v.size());
  for (size_t i = 0; i < v.size(); ++i) maxima[line(i)] = std::max(maxima[line(i)], v[i]);
  for (size_t i = 0; i < v.size(); ++i) v[i] -= maxima[line(i)], sums[line(i)] += std::exp(v[i]);
  for (size_t i = 0; i < v.size(); ++i)
    v[i] = log ? v[i] - std::log(sums[line(i)]) : std::exp(v[i]) / sums[line(i)];
  return y;
}

client::Operator LayerNormCase::create() const {
  const tw_layer_norm_desc desc = {sizeof desc,
                                   axis_count,
                                   data_or_null(affine.scale),
                                   data_or_null(affine.bias),
                                   std::max(affine.scale.size(), affine.bias.size()),
                                   epsilon,
                                   rms};
  return client::create(tw_layer_norm_create, &desc);
}

Array LayerNormCase::exact(const Array& x) const {
  const size_t length = elements_from(x.shape, x.rank() - axis_count);
  return normalised(
      x, [&](size_t i) { return i / length; }, [&](size_t i) { return i % length; }, affine,
      epsilon, rms);
}

client::Operator GroupNormCase::create() const {
  const tw_group_norm_desc desc = {
      sizeof desc, channels,      groups, data_or_null(affine.scale), data_or_null(affine.bias),
      epsilon,     channels_first};
  return client::create(tw_group_norm_create, &desc);
}

Array GroupNormCase::exact(const Array& x) const {
  const size_t image = elements_from(x.shape, 1), inner = channels_first ? image / channels : 1;
  const auto channel = [&](size_t i) { return i / inner % channels; };
  const auto group = [&](size_t i) {
    return i / image * groups + channel(i) / (channels / groups);
  };
  return normalised(x, group, channel, affine, epsilon, false);
}

Array norm_input(tw_type type, const Shape& shape) {
  Array x = {shape, random_values(type, product(shape))};
  if (type == TW_F32 && chance(0.3)) {
    const auto offset = pick_from<double>({100, -10000});
    for (double& value : x.values) value = static_cast<float>(value + offset);
  }
  add_specials(type, x.values);
  return x;
}

testing::AssertionResult matches_norm(tw_type type, const Values& actual, const Values& exact) {
  Expected expected = {type};
  for (const double value : exact) expected.add(value, 4e-6 * (1 + std::abs(value)));
  return expected.matches(actual);
}

}  // namespace tw::test
