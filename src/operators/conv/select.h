// The choice between direct convolution and Winograd.
#pragma once

#include <memory>

#include "src/operators/gemm/prepared.h"
#include "src/operators/quantized/weights.h"
#include "src/operators/winograd/weights.h"

namespace tw {

// A dense filter of floats, in the forms that the algorithms read. Operators with equal weights
// share one.
struct DenseWeights {
  static std::shared_ptr<const DenseWeights> create(const FilterShape& filter,
                                                    const GivenWeights& given);

  DenseWeights(const FilterShape& filter, const GivenWeights& given)
      : shape(filter), packed(shape, given), winograd(shape, packed) {}
  bool operator==(const DenseWeights& other) const { return packed.panels == other.packed.panels; }

  FilterShape shape;
  PackedWeights packed;
  WinogradWeights winograd;
  PreparedCopies prepared;
};

// The algorithm that the options name, or else the one that the cost model finds cheapest.
std::unique_ptr<Plan> select_algorithm(const ConvRequest& request, const DenseWeights& weights);
std::unique_ptr<Plan> select_algorithm(const ConvRequest& request, const IntegerWeights& weights);

}  // namespace tw
