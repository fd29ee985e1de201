#include "test/support/array.h"

#include "test/support/exact.h"
#include "test/support/functions.h"

namespace tw::test {
namespace {

Shape broadcast(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (size_t i = 1; i <= b.size(); ++i) {
    if (a[a.size() - i] == 1) a[a.size() - i] = b[b.size() - i];
  }
  return a;
}

double reduction_of(tw_reduction kind, const Values& values) {
  Accumulator all;
  for (const double value : values) all.add(value);
  const double results[] = {all.sum, all.sum / static_cast<double>(values.size()), all.min,
                            all.max};
  return results[kind];
}

}  // namespace

Array Array::generate(const Shape& shape, const std::function<double(const Index&)>& element) {
  Array array = {shape, Values(product(shape))};
  Index index(shape.size());
  for (double& value : array.values) {
    value = element(index);
    for (size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) index[axis] = 0;
  }
  return array;
}

double Array::at(const Index& index) const {
  size_t offset = 0;
  for (size_t i = 0; i < rank(); ++i)
    offset = offset * shape[i] + (shape[i] == 1 ? 0 : index[index.size() - rank() + i]);
  return values.at(offset);
}

Array mapped(tw_function function, const std::vector<Array>& inputs, double alpha, double beta) {
  Shape shape;
  for (const Array& input : inputs) shape = broadcast(shape, input.shape);
  return Array::generate(shape, [&](const Index& index) {
    std::array<double, 3> operands = {};
    for (size_t i = 0; i < inputs.size(); ++i) operands[i] = inputs[i].at(index);
    return definition(function, operands, alpha, beta);
  });
}

Array transposed(const Array& x, const std::vector<int32_t>& permutation) {
  Shape shape;
  for (const int32_t axis : permutation) shape.push_back(x.shape[axis]);
  Index source(x.rank());
  return Array::generate(shape, [&](const Index& index) {
    for (size_t i = 0; i < index.size(); ++i) source[permutation[i]] = index[i];
    return x.at(source);
  });
}

Array sliced(const Array& x, size_t axis, size_t start, size_t length, size_t step) {
  Shape shape = x.shape;
  shape[axis] = length;
  return Array::generate(shape, [&](Index index) {
    index[axis] = start + index[axis] * step;
    return x.at(index);
  });
}

Array concatenated(const std::vector<Array>& parts, size_t axis) {
  Shape shape = parts[0].shape;
  shape[axis] = 0;
  for (const Array& part : parts) shape[axis] += part.shape[axis];
  return Array::generate(shape, [&](Index index) {
    auto part = parts.begin();
    for (; index[axis] >= part->shape[axis]; ++part) index[axis] -= part->shape[axis];
    return part->at(index);
  });
}

Array reduced(const Array& x, tw_reduction kind, const std::vector<int32_t>& axes, bool keep_dims) {
  Shape kept = x.shape, rest, window(x.rank(), 1);
  for (const int32_t axis : axes) kept[axis] = 1, window[axis] = x.shape[axis];
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, static_cast<int32_t>(axis)) == 0) rest.push_back(x.shape[axis]);
  }
  const Array result = Array::generate(kept, [&](const Index& corner) {
    const auto element = [&](Index index) {
      for (size_t i = 0; i < index.size(); ++i) index[i] += corner[i];
      return x.at(index);
    };
    return reduction_of(kind, Array::generate(window, element).values);
  });
  return {keep_dims ? kept : rest, result.values};
}

Array pooled(const Array& x, tw_reduction kind, const tw_window& window) {
  Shape shape = x.shape;
  for (size_t i = 0; i < 2; ++i) {
    const size_t extent = window.dilation[i] * (window.kernel[i] - 1) + 1;
    shape[1 + i] =
        (shape[1 + i] + window.padding[i] + window.padding[i + 2] - extent) / window.stride[i] + 1;
  }
  return Array::generate(shape, [&](const Index& index) {
    Values inside;
    for (size_t tap = 0; tap < window.kernel[0] * window.kernel[1]; ++tap) {
      const size_t row = index[1] * window.stride[0] + tap / window.kernel[1] * window.dilation[0] -
                         window.padding[0];
      const size_t column = index[2] * window.stride[1] +
                            tap % window.kernel[1] * window.dilation[1] - window.padding[1];
      if (row < x.shape[1] && column < x.shape[2])
        inside.push_back(x.at({index[0], row, column, index[3]}));
    }
    return reduction_of(kind, inside);
  });
}

Array matrix_product(const Array& left, const Array& right) {
  Shape shape = broadcast({left.shape.begin(), left.shape.end() - 2},
                          {right.shape.begin(), right.shape.end() - 2});
  shape.insert(shape.end(), {left.shape[left.rank() - 2], right.shape.back()});
  return Array::generate(shape, [&](const Index& index) {
    Index in_left = index, in_right = index;
    double sum = 0;
    for (size_t k = 0; k < left.shape.back(); ++k) {
      in_left.back() = in_right[index.size() - 2] = k;
      sum += left.at(in_left) * right.at(in_right);
    }
    return sum;
  });
}

}  // namespace tw::test
