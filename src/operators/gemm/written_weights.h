// Tells weights that a person wrote, such as boxes, Sobel filters and shifts, from trained ones.
//
// Trained weights may have been through f16 or int8, or pruned. That leaves some channels with few
// values or mostly zeros, so those signs count only where most of the filter shows them.
#pragma once

#include "src/operators/gemm/panels.h"

namespace tw {

// The weights must be finite. Their rows run over this many taps, and then over input channels.
bool are_written(const Panels& panels, size_t taps);

}  // namespace tw
