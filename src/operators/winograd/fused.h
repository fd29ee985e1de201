// Fused Winograd convolution: one driver for every tile.
#pragma once

#include <memory>

#include "src/operators/winograd/schedule.h"

namespace tw {

std::unique_ptr<Plan> plan_winograd(const ConvRequest& request, const WinogradWeights& weights,
                                    const Schedule& schedule);

}  // namespace tw
