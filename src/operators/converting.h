// Runs an f32 algorithm on f16 or int8 tensors, as a chain that converts a block at a time.
#pragma once

#include <vector>

#include "src/operators/operator.h"

namespace tw {

// `inner` has the operator's own tensors, but is planned for f32 ones with no residual. `epilogue`
// and the residual are applied to its output.
std::vector<Stage> converting(Stage inner, int input_zero_point, const ChannelEpilogue& epilogue);

}  // namespace tw
