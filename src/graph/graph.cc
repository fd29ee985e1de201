#include "src/graph/graph.h"

#include <cmath>
#include <cstring>

#include "src/operators/create.h"
#include "src/operators/layout/rearrangement.h"
#include "src/operators/tensor.h"
#include "src/runtime/intern.h"

namespace tw {
namespace {

// Grows a vector ahead of time, so that the additions that follow cannot fail halfway.
template <class T>
void make_room(std::vector<T>& items, size_t more) {
  if (items.size() + more > items.capacity()) items.reserve(2 * items.size() + more);
}

}  // namespace

bool Constant::operator==(const Constant& other) const {
  return std::memcmp(data.as<void>(), other.data.as<void>(), span_bytes(layout)) == 0;
}

void Graph::check_value(tw_value value) const {
  if (value >= values_.size())
    invalid("there is no value %u: the graph has %zu", value, values_.size());
  if (values_[value].is_lengths)
    invalid("value %u has no elements: it serves only TW_DIM_OF", value);
}

std::optional<DimOf> DimOf::in(int64_t dim) {
  if (dim > TW_DIM_OF(0, 0)) return std::nullopt;
  const auto index = static_cast<uint64_t>(TW_DIM_OF(0, 0) - dim);
  return DimOf{.value = index / TW_MAX_RANK, .axis = static_cast<size_t>(index % TW_MAX_RANK)};
}

void Graph::check_dim(int64_t dim) const {
  if (const std::optional<DimOf> source = DimOf::in(dim); source && source->value >= values_.size())
    invalid("a dimension is %lld, which refers to no value", static_cast<long long>(dim));
}

tw_value Graph::reserve_values(size_t count) {
  if (count > TW_MAX_VALUES - values_.size())
    invalid("the graph would pass its limit of %d values", TW_MAX_VALUES);
  make_room(values_, count);
  return static_cast<tw_value>(values_.size());
}

std::string Graph::node_name(const char* given) const {
  return given != nullptr && *given != '\0' ? given : "#" + std::to_string(nodes_.size());
}

tw_value Graph::add_input(const char* name, tw_type type) {
  if (element_bytes(type) == 0) invalid("type is %d, which is not an element type", type);
  const tw_value value = reserve_values(1);
  inputs_.push_back({name != nullptr && *name != '\0' ? name : "#" + std::to_string(inputs_.size()),
                     type, value});
  values_.emplace_back();
  return value;
}

tw_value Graph::add_lengths(const char* name) {
  const tw_value value = add_input(name, TW_S64);
  values_[value].is_lengths = true;
  return value;
}

tw_value Graph::add_length(const char* name, const Length& length) {
  if (length.function < TW_ADD || length.function > TW_DIVIDE)
    invalid("function is %d: lengths are only added, subtracted, multiplied and divided",
            length.function);
  check_dim(length.left), check_dim(length.right);
  const tw_value value = add_node(name, length, {}, 1);
  values_[value].is_lengths = true;
  return value;
}

tw_value Graph::add_constant(const tw_layout& layout, const void* data) {
  const tw_layout given = resolve(layout, "layout"),
                  dense = dense_layout(given.type, dims_of(given));
  const size_t bytes = span_bytes(dense);
  if (bytes != 0) non_null(data, "data");
  auto constant = std::make_unique<Constant>(Constant{dense, Storage(bytes, "a constant")});
  CopySpec copy = {element_bytes(given.type), {}};
  for (size_t i = 0; i < given.rank; ++i)
    copy.loops.push_back({given.dims[i], given.strides[i], dense.strides[i]});
  CopyPlan({.zeros = {}, .copies = {copy}}).run(data, constant->data.as<void>());

  const std::string key = std::string("constant ") + type_name(dense.type) + shape_text(dense) +
                          sample_of(constant->data.as<void>(), bytes);
  const tw_value value = reserve_values(1);
  values_.push_back({intern(std::move(constant), key), {}});
  return value;
}

tw_value Graph::add_node(const char* name, decltype(Node::action) action,
                         std::span<const tw_value> inputs, size_t output_count) {
  for (const tw_value input : inputs) check_value(input);
  const tw_value first = reserve_values(output_count);
  Node node = {node_name(name), std::move(action), {inputs.begin(), inputs.end()}, {}};
  for (size_t i = 0; i < output_count; ++i) node.outputs.push_back(first + i);
  for (const tw_value input : inputs) make_room(values_[input].readers, 1);
  nodes_.push_back(std::move(node));

  values_.resize(first + output_count);
  for (const tw_value input : inputs) {
    std::vector<size_t>& readers = values_[input].readers;
    if (readers.empty() || readers.back() != nodes_.size() - 1)
      readers.push_back(nodes_.size() - 1);
  }
  return first;
}

tw_value Graph::add_batch_norm(const char* name, tw_value input, const tw_batch_norm_desc& desc) {
  check_value(input);
  if (desc.axis >= 0 || desc.axis < -TW_MAX_RANK)
    invalid("axis is %d: it must count from the end, -1 to %d", desc.axis, -TW_MAX_RANK);
  if (desc.channels == 0) invalid("channels is 0: it must be at least 1");
  std::vector<size_t> dims(-desc.axis, 1);
  dims[0] = desc.channels;
  const tw_layout layout = dense_layout(TW_F32, dims);
  non_null(desc.mean, "mean"), non_null(desc.variance, "variance");
  std::vector<float> scales(desc.channels), shifts(desc.channels);
  for (size_t c = 0; c < desc.channels; ++c) {
    const double scale = (desc.scale != nullptr ? desc.scale[c] : 1) /
                         std::sqrt(double{desc.variance[c]} + desc.epsilon);
    scales[c] = static_cast<float>(scale);
    shifts[c] =
        static_cast<float>((desc.bias != nullptr ? desc.bias[c] : 0) - desc.mean[c] * scale);
  }
  tw_elementwise_desc function = TW_ELEMENTWISE_DESC_INIT;
  function.function = TW_MULTIPLY_ADD;
  // Constants that a failure leaves behind have no reader, and are never seen.
  const tw_value inputs[] = {input, add_constant(layout, scales.data()),
                             add_constant(layout, shifts.data())};
  return add_node(name, Apply{.op = create(function), .options = {}, .keeps_shape = true}, inputs,
                  1);
}

void Graph::add_output(tw_value value) {
  check_value(value);
  outputs_.push_back(value);
}

}  // namespace tw
