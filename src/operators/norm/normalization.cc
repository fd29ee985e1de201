#include "src/operators/norm/normalization.h"

#include <cmath>

#include "src/operators/cost.h"
#include "src/operators/tensor.h"

namespace tw {

std::vector<tw_layout> Normalization::infer(std::span<const tw_layout> inputs) const {
  const tw_layout& input = inputs[kInput];
  if (!is_float(type_of(input.type)))
    invalid("input has type %s: it must be f32 or f16", type_name(input.type));
  check_shape(input);
  return {shape_only(input.type, dims_of(input))};
}

Affine::Affine(const float* scales, const float* biases, size_t length, const char* length_name) {
  if (scales == nullptr && biases == nullptr) return;
  checked_product({length, sizeof(float)}, length_name);
  count = length;
  scale.assign(count + kMaxLanes, 1), bias.assign(count + kMaxLanes, 0);
  if (scales != nullptr) std::copy_n(scales, count, scale.begin());
  if (biases != nullptr) std::copy_n(biases, count, bias.begin());
}

bool is_epsilon(float epsilon) { return epsilon >= 0 && std::isfinite(epsilon); }

float checked_epsilon(float epsilon) {
  if (!is_epsilon(epsilon)) invalid("epsilon is %g: it must be finite, and not negative", epsilon);
  return epsilon;
}

double pass_slots(const tw_layout& tensor, double transfers, double vectors, double vector_slots) {
  const double bytes = transfers * element_count(tensor) * element_bytes(tensor.type);
  return overlapped(vectors * vector_slots, streaming_slots(bytes));
}

}  // namespace tw
