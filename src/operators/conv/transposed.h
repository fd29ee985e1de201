// Transposed convolution, as a set of small convolutions.
//
// The outputs that lie a stride apart form a phase, and all of them meet the same few taps of the
// kernel. So each phase is an ordinary convolution of stride 1 with those taps, which writes every
// stride-th pixel of the output. No product is spent on the zeros between the inputs, and each
// phase may use Winograd. Outputs that no tap reaches get the bias alone.
#pragma once

#include <array>
#include <memory>

#include "src/operators/filter/packed_weights.h"

namespace tw {

// The transposed convolution that does what this filter does after a nearest upsampling by these
// factors. Taps that would read copies of one pixel are added up. Null if the filter has a stride,
// a dilation, or more padding than its kernel covers.
std::shared_ptr<const Operator> fold_upsampling(const Filter& filter, const PackedWeights& weights,
                                                std::array<size_t, 2> factors);

}  // namespace tw
