// Reading a node's ranks and constants. Each function refuses a node that lacks what it asks for.
#pragma once

#include <stdexcept>
#include <vector>

#include "integrations/onnxruntime/model.h"

namespace tw::ort {

// Thrown to leave a node to the host. Its message is the reason that users see.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool condition, const char* reason) {
  if (!condition) throw Refusal(reason);
}

inline bool is_float(tw_type type) { return type == TW_F32 || type == TW_F16; }
inline bool is_8_bit(tw_type type) { return type == TW_S8 || type == TW_U8; }

int64_t rank_of(const Value* value);
// From 0, for an axis that may count from the end.
size_t axis_index(int64_t axis, int64_t rank);
// An axis for the library, which checks it against each run's rank.
int32_t any_axis(int64_t axis);
// The dimensions of a reshape that keeps an input's first `count`.
Integers input_dims(int64_t count);

bool is_dequantized(const Value* value);
// True of an initializer, and of a dequantized one that only one node reads. That DequantizeLinear
// is never computed as a node, and goes wherever its reader goes.
bool is_constant(const Value* value);
const Value& constant(const Value* value, const char* reason);

// Of a constant.
size_t element_count(const Value& value);
tw_layout layout_of(const Value& value);
Floats floats(const Value& value);
Integers integers(const Value& value);

// A list that later opsets take as an input, and earlier ones as an attribute. Empty without
// either.
Integers list(const Node& node, size_t input, const char* attribute);

}  // namespace tw::ort
