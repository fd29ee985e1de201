// Dense arrays of doubles, and plain definitions of the operators on them.
#pragma once

#include "test/support/tensor.h"

namespace tw::test {

using Index = std::vector<size_t>;

struct Array {
  static Array generate(const Shape& shape, const std::function<double(const Index&)>& element);

  size_t rank() const { return shape.size(); }
  // Broadcasts, as NumPy does.
  double at(const Index& index) const;

  Shape shape;
  Values values;
};

Array mapped(tw_function function, const std::vector<Array>& inputs, double alpha = 0,
             double beta = 0);
Array transposed(const Array& x, const std::vector<int32_t>& permutation);
Array sliced(const Array& x, size_t axis, size_t start, size_t length, size_t step = 1);
Array concatenated(const std::vector<Array>& parts, size_t axis);
Array reduced(const Array& x, tw_reduction kind, const std::vector<int32_t>& axes, bool keep_dims);
// Of NHWC images. Padding counts for nothing.
Array pooled(const Array& x, tw_reduction kind, const tw_window& window);
// Batches broadcast.
Array matrix_product(const Array& left, const Array& right);

}  // namespace tw::test
