// Convolution and fully connected on codes. Every algorithm gives the exact sums.
#pragma once

#include <memory>

#include "src/operators/quantized/weights.h"

namespace tw {

double integer_direct_slots(const ConvRequest& request, const IntegerWeights& weights);
std::unique_ptr<Plan> plan_integer_direct(const ConvRequest& request,
                                          const IntegerWeights& weights);

double integer_winograd_slots(const ConvRequest& request, const IntegerWeights& weights);
std::unique_ptr<Plan> plan_integer_winograd(const ConvRequest& request,
                                            const IntegerWeights& weights);

// For a step of one vector of sums. Without VNNI or a dot product, that is a multiply and an add.
inline double step_slots(const IntegerGemmKernel& kernel) {
  return kernel.isa == Isa::avx512vnni || kernel.isa == Isa::neondot ? 1.1 : 2;
}

}  // namespace tw
