// Tells weights that a person wrote, such as boxes, Sobel filters and shifts, from trained ones.
//
// Trained weights may have been through f16 or int8, or pruned. That leaves some channels with few
// values or mostly zeros, so those signs count only where most of the filter shows them.
#pragma once

#include "src/operators/filter/packed_weights.h"

namespace tw {

// The weights must be finite.
bool are_written(const FilterShape& filter, const PackedWeights& packed);

}  // namespace tw
