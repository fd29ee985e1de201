// What softmax and the norms have in common.
#pragma once

#include <span>
#include <vector>

#include "src/dispatch/machine.h"
#include "src/operators/operator.h"
#include "src/operators/types.h"

namespace tw {

// An operator on floats whose output has its input's type and shape, and may overwrite it.
class Normalization : public Operator {
 public:
  bool works_in_place() const final { return true; }
  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const final;

 private:
  virtual void check_shape(const tw_layout& input) const = 0;
};

// A scale and a bias for each of `count` things. Both are padded for kernels, or both are empty.
struct Affine {
  Affine() = default;
  // Either array may be null.
  Affine(const float* scales, const float* biases, size_t length, const char* length_name);

  bool empty() const { return scale.empty(); }
  float scale_at(size_t i) const { return empty() ? 1 : scale[i]; }
  float bias_at(size_t i) const { return empty() ? 0 : bias[i]; }

  size_t count = 0;
  std::vector<float> scale, bias;
};

bool is_epsilon(float epsilon);
float checked_epsilon(float epsilon);

template <class Kernel>
const Kernel& kernel_for(const tw_layout& input) {
  return *find_kernel<Kernel>([&](const Kernel& each) { return each.type == type_of(input.type); });
}

// The slots to read or write a tensor this many times, beside some arithmetic on each vector.
double pass_slots(const tw_layout& tensor, double transfers, double vectors, double vector_slots);

}  // namespace tw
