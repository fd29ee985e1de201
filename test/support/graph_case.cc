#include "test/support/graph_case.h"

#include <cmath>

namespace tw::test {
namespace {

client::Values ids_of(const std::vector<Known>& values) {
  client::Values ids;
  for (const Known& value : values) ids.push_back(value.id);
  return ids;
}

}  // namespace

Known GraphCase::known(const std::string& kind, const std::vector<Known>& inputs, tw_value id,
                       Array exact) {
  using testing::PrintToString;
  listing_ += PrintToString(id) + " = " + kind + PrintToString(ids_of(inputs)) + " of shape " +
              PrintToString(exact.shape) + "\n";
  for (const double value : exact.values)
    largest_ = std::max(largest_, std::isfinite(value) ? std::abs(value) : 0);
  return {std::move(exact), id};
}

Known GraphCase::apply(const std::string& kind, const client::Operator& op,
                       const std::vector<Known>& inputs, Array exact) {
  return known(kind, inputs, graph_.apply(kind, op, ids_of(inputs)), std::move(exact));
}

Known GraphCase::input(const Shape& shape, const Shape& gaps) {
  return input_of({shape, random_values(type_, product(shape))}, gaps);
}

Known GraphCase::input_of(const Array& array, const Shape& gaps) {
  inputs_.emplace_back(type_, array.shape, gaps, array.values);
  return known("input", {}, graph_.input("x", type_), array);
}

Known GraphCase::constant_of(const Array& array) {
  const Tensor data(type_, array.shape, random_outer_gaps(array.shape), array.values);
  return known("constant", {}, graph_.constant(data.layout(), data.data()),
               {array.shape, data.values()});
}

void GraphCase::output(const Known& x) {
  graph_.output(x.id);
  outputs_.push_back(x);
  listing_ += "output " + std::to_string(x.id) + "\n";
}

Known GraphCase::function(tw_function which, const std::vector<Known>& inputs, float alpha,
                          float beta) {
  const std::string kind = tw_function_name(which);
  return known(kind, inputs, graph_.function(kind, which, ids_of(inputs), alpha, beta),
               mapped(which, {inputs.begin(), inputs.end()}, alpha, beta));
}

Known GraphCase::conv(const Known& x, ConvCase layer) {
  layer.image(x.shape[0], x.shape[1], x.shape[2]).channels(x.shape[3], layer.outputs).randomize();
  layer.type = type_;
  layer.x = x.values;
  layer.bias = gaussian(layer.outputs);
  listing_ += testing::PrintToString(layer) + ": ";
  return apply("conv", layer.create(), {x}, {layer.output_shape(), layer.exact().values});
}

Known GraphCase::conv(const Known& x, size_t kernel, size_t outputs, size_t groups) {
  return conv(
      x,
      ConvCase().kernel(kernel, kernel).padding(kernel / 2).channels(0, outputs).grouped(groups));
}

Known GraphCase::fully_connected(const Known& x, size_t outputs) {
  const size_t inputs = x.shape.back();
  const Array weights = {{outputs, inputs}, gaussian(outputs * inputs, 1 / std::sqrt(inputs))};
  const Array bias = {{outputs}, gaussian(outputs)};
  const std::vector<float> weight_data = floats(weights.values), bias_data = floats(bias.values);
  tw_fully_connected_desc desc = {sizeof desc,        inputs,           outputs,
                                  weight_data.data(), bias_data.data(), TW_CLAMP_INIT,
                                  TW_ARITHMETIC_INIT};
  desc.arithmetic.type = type_;
  return apply("fully_connected", client::create(tw_fully_connected_create, &desc), {x},
               mapped(TW_ADD, {matrix_product(x, transposed(weights, {1, 0})), bias}));
}

Known GraphCase::matmul(const Known& left, const Known& right) {
  const tw_matmul_desc desc = TW_MATMUL_DESC_INIT;
  return apply("matmul", client::create(tw_matmul_create, &desc), {left, right},
               matrix_product(left, right));
}

Known GraphCase::batch_norm(const Known& x, int32_t axis) {
  const size_t channel_axis = x.rank() + axis, channels = x.shape[channel_axis];
  const std::vector<float> mean = floats(gaussian(channels)),
                           variance = floats(integers(channels, 1, 4)),
                           scale = floats(gaussian(channels)), bias = floats(gaussian(channels));
  const tw_batch_norm_desc desc = {sizeof desc,  channels,    mean.data(), variance.data(),
                                   scale.data(), bias.data(), 0.25F,       axis};
  return known("batch_norm", {x}, graph_.batch_norm("batch_norm", x.id, desc),
               Array::generate(x.shape, [&](const Index& index) {
                 const size_t c = index[channel_axis];
                 return (x.at(index) - mean[c]) / std::sqrt(variance[c] + 0.25) * scale[c] +
                        bias[c];
               }));
}

Known GraphCase::pool(const Known& x, tw_reduction kind, const tw_window& window) {
  tw_max_pool2d_desc max = TW_MAX_POOL2D_DESC_INIT;
  tw_average_pool2d_desc average = TW_AVERAGE_POOL2D_DESC_INIT;
  max.pooling.window = average.pooling.window = window;
  return apply("pool",
               kind == TW_REDUCE_MAX ? client::create(tw_max_pool2d_create, &max)
                                     : client::create(tw_average_pool2d_create, &average),
               {x}, pooled(x, kind, window));
}

Known GraphCase::reduce(const Known& x, tw_reduction kind, const std::vector<int32_t>& axes,
                        bool keep_dims) {
  tw_reduce_desc desc = TW_REDUCE_DESC_INIT;
  desc.kind = kind, desc.axes = axes.data(), desc.axis_count = axes.size(),
  desc.keep_dims = keep_dims;
  return apply("reduce", client::create(tw_reduce_create, &desc), {x},
               reduced(x, kind, axes, keep_dims));
}

Known GraphCase::transpose(const Known& x, const std::vector<int32_t>& permutation) {
  return known("transpose" + testing::PrintToString(permutation), {x},
               graph_.transpose("transpose", x.id, permutation), transposed(x, permutation));
}

Known GraphCase::reshape(const Known& x, const Shape& shape) {
  return known("reshape", {x}, graph_.reshape("reshape", x.id, {shape.begin(), shape.end()}),
               {shape, x.values});
}

Known GraphCase::slice(const Known& x, size_t axis, size_t start, size_t length, size_t step) {
  const auto first = static_cast<int64_t>(start), stride = static_cast<int64_t>(step);
  return known("slice", {x},
               graph_.slice("slice", x.id, static_cast<int32_t>(axis), first,
                            first + static_cast<int64_t>(length) * stride, stride),
               sliced(x, axis, start, length, step));
}

std::vector<Known> GraphCase::split(const Known& x, size_t axis, const Shape& lengths) {
  std::vector<Known> parts;
  size_t start = 0;
  for (const tw_value id :
       graph_.split("split", x.id, static_cast<int32_t>(axis), lengths.size(), lengths.data())) {
    const size_t length = lengths[parts.size()];
    parts.push_back(known("split", {x}, id, sliced(x, axis, start, length)));
    start += length;
  }
  return parts;
}

Known GraphCase::concat(const std::vector<Known>& parts, size_t axis) {
  return known("concat", parts, graph_.concat("concat", ids_of(parts), static_cast<int32_t>(axis)),
               concatenated({parts.begin(), parts.end()}, axis));
}

client::GraphPlan GraphCase::plan(size_t threads) const {
  std::vector<tw_layout> layouts;
  for (const Tensor& input : inputs_) layouts.push_back(input.layout());
  return {graph_, layouts, threads};
}

std::vector<std::string> GraphCase::steps() const {
  std::vector<std::string> names;
  const client::GraphPlan planned = plan();
  for (const tw_step_info& step : planned.steps()) names.emplace_back(step.name);
  return names;
}

std::vector<Values> GraphCase::run(size_t threads) const {
  const ScopedMachine eager(eager_machine());
  const client::GraphPlan planned = plan(threads);
  std::vector<const void*> sources;
  std::vector<void*> targets;
  std::deque<Tensor> outputs;
  for (const Tensor& input : inputs_) sources.push_back(input.data());
  for (const tw_layout& layout : planned.outputs()) {
    EXPECT_EQ(client::shape(layout), outputs_[outputs.size()].shape);
    targets.push_back(outputs.emplace_back(layout.type, client::shape(layout)).data());
  }
  planned.run(sources, targets, GuardedBytes(planned.info().workspace_bytes).data(),
              &wide_executor());
  std::vector<Values> values(outputs.size());
  std::ranges::transform(outputs, values.begin(), &Tensor::values);
  return values;
}

void GraphCase::check(double tolerance) const {
  SCOPED_TRACE(listing_);
  try {
    const std::vector<Values> alone = run(1), shared = run(pick(2, 9));
    for (size_t i = 0; i < outputs_.size(); ++i) {
      EXPECT_TRUE(near(alone[i], outputs_[i].values, tolerance * largest_)) << "in output " << i;
      EXPECT_TRUE(near(shared[i], alone[i])) << "in output " << i << ", on several threads";
    }
  } catch (const client::Error& error) {
    ADD_FAILURE() << error.what();
  }
}

}  // namespace tw::test
