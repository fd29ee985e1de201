// Seeded tensors, and how far two results are apart.
#pragma once

#include <cmath>

#include "client/client.h"

namespace tw::bench {

inline bool is_quantized_type(tw_type type) { return type == TW_S8 || type == TW_U8; }

// Bell-shaped, with no value below `least`. Quantized values fill their range, whatever the scale.
client::Bytes random_values(tw_type type, size_t count, float scale, float least = -INFINITY);

// The largest difference over the largest expected value. Unequal quantized tensors give 1.
double relative_difference(const tw_layout& layout, const client::Bytes& actual,
                           const client::Bytes& expected);

}  // namespace tw::bench
