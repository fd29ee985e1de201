// Convolution as a matrix product whose rows are read in place: implicit GEMM.
#pragma once

#include <memory>

#include "src/operators/conv/packed_weights.h"
#include "src/operators/conv/problem.h"

namespace tw {

double direct_slots(const ConvRequest& request, const PackedWeights& weights);

std::unique_ptr<Plan> plan_direct(const ConvRequest& request, const PackedWeights& weights);

}  // namespace tw
