// Tensors for tests: any type and strides, hard against a guard page, with canaries in every gap.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <vector>

#include "client/client.h"
#include "test/support/choices.h"

namespace tw::test {

using Shape = std::vector<size_t>;
using Values = std::vector<double>;  // row-major, with no gaps

// Every value is exact in f32.
Values gaussian(size_t count, double scale = 1);
Values after_relu(size_t count);
Values integers(size_t count, int least, int most);
std::vector<float> floats(const Values& values);

// Exact in the type: bell-shaped floats, or any quantized values.
Values random_values(tw_type type, size_t count);

size_t product(const Shape& shape);

// Bytes between two inaccessible pages, touching one of them at random. They start as canaries,
// which read as NaN.
class GuardedBytes {
 public:
  explicit GuardedBytes(size_t size);
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;
  ~GuardedBytes();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  // Of all accessible bytes, those beside the buffer included.
  size_t changed_bytes() const;

 private:
  std::byte *mapping_, *data_;
  size_t mapped_, size_;
};

class Tensor {
 public:
  // gaps[i] elements are added to the dense stride of dimension i.
  Tensor(tw_type type, const Shape& shape, const Shape& gaps = {});
  Tensor(tw_type type, const Shape& shape, const Shape& gaps, const Values& values)
      : Tensor(type, shape, gaps) {
    assign(values);
  }

  const tw_layout& layout() const { return layout_; }
  size_t stride(size_t dimension) const { return layout_.strides[dimension]; }
  template <class T = float>
  T* data() const {
    return reinterpret_cast<T*>(bytes_.data());
  }

  void assign(const Values& values);  // rounds to the type
  Values values() const;              // fails the test if a byte outside the elements changed
  bool untouched() const { return bytes_.changed_bytes() == 0; }

 private:
  void for_each(const std::function<void(std::byte*)>& visit) const;

  tw_layout layout_;
  GuardedBytes bytes_;
};

// From the first byte of a layout whose strides are all given, to the end of its last.
size_t span(const tw_layout& layout);

// Gaps for the first `dimensions`; none, half of the time.
Shape random_gaps(size_t dimensions);
inline Shape random_outer_gaps(const Shape& shape) {
  return random_gaps(shape.empty() ? 0 : shape.size() - 1);
}

// NaN must meet NaN, and an infinity itself.
testing::AssertionResult near(const Values& actual, const Values& expected,
                              const Values& tolerances);
testing::AssertionResult near(const Values& actual, const Values& expected, double tolerance = 0);

double largest_magnitude(const Values& values);

}  // namespace tw::test
