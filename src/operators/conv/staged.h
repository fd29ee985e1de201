// Runs an f32 algorithm on halves or codes, a block of the image at a time.
#pragma once

#include <functional>
#include <memory>

#include "src/operators/conv/problem.h"

namespace tw {

using Planner = std::function<std::unique_ptr<Plan>(const ConvRequest&)>;

// Tensors of f32 go straight to the planner.
std::unique_ptr<Plan> plan_in_floats(const ConvRequest& request, const Planner& planner);

}  // namespace tw
