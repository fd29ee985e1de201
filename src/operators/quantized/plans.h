// Convolution and fully connected on int8. Every algorithm gives the exact sums.
#pragma once

#include <memory>

#include "src/operators/quantized/weights.h"

namespace tw {

double integer_direct_slots(const ConvRequest& request, const IntegerWeights& weights);
std::unique_ptr<Plan> plan_integer_direct(const ConvRequest& request,
                                          const IntegerWeights& weights);

// Whether the output transform can take all the input channels at once, as a paired kernel needs.
bool sums_at_once(const IntegerWeights& weights);
double integer_winograd_slots(const ConvRequest& request, const IntegerWeights& weights,
                              const IntegerGemmKernel& gemm);
std::unique_ptr<Plan> plan_integer_winograd(const ConvRequest& request,
                                            const IntegerWeights& weights,
                                            const IntegerGemmKernel& gemm);

}  // namespace tw
