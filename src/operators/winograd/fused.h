// Winograd convolution, for every tile.
#pragma once

#include <memory>

#include "src/operators/winograd/blocking.h"

namespace tw {

std::unique_ptr<Plan> plan_winograd(const ConvRequest& request, const WinogradWeights& weights,
                                    const WinogradBlocking& blocking);

}  // namespace tw
