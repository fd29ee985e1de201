// Checks a plan's layouts against a filter.
#pragma once

#include "src/operators/conv/problem.h"

namespace tw {

// Fully connected takes the rows of any tensor, as an image of one row.
enum class Shape : uint8_t { images, rows };

ConvRequest make_request(const Filter& filter, Shape shape, const tw_plan_desc& desc);

}  // namespace tw
