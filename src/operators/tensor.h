// Checks and measurements of tensor layouts.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "tilewright.h"

namespace tw {

const char* type_name(tw_type type);
size_t element_bytes(tw_type type);
std::string shape_text(const tw_layout& layout);

// Checks a caller's layout, and fills in its dense strides.
tw_layout resolve(const tw_layout& given, const char* name);

// The same for a layout whose type and shape an operator decides.
tw_layout resolve(const tw_layout& given, const char* name, tw_type type,
                  std::span<const size_t> dims);

void require_type(const tw_layout& layout, const char* name, tw_type type);
void require_rank(const tw_layout& layout, const char* name, size_t rank, const char* shape);

// The rest take resolved layouts.

size_t element_count(const tw_layout& layout);

// From the first element to the end of the last.
size_t span_bytes(const tw_layout& layout);

inline bool is_dense(const tw_layout& layout) {
  return span_bytes(layout) == element_count(layout) * element_bytes(layout.type);
}

struct Dimension {
  size_t length, stride;
};

// Dimensions [first, last) as one, if they are evenly spaced.
std::optional<Dimension> flatten(const tw_layout& layout, size_t first, size_t last);

// Whether two tensors may share a byte. Two slices along one dimension of a tensor do not.
bool overlap(const tw_layout& a, const void* a_data, const tw_layout& b, const void* b_data);

}  // namespace tw
