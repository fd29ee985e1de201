// Checks and measurements of tensor layouts.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "src/operators/types.h"
#include "tilewright.h"

namespace tw {

inline std::span<const size_t> dims_of(const tw_layout& layout) {
  return {layout.dims, layout.rank};
}
std::string shape_text(const tw_layout& layout);

// Checks a caller's layout, and fills in its dense strides.
tw_layout resolve(const tw_layout& given, const char* name);

// The same for a layout whose type and shape an operator decides.
tw_layout resolve(const tw_layout& given, const char* name, tw_type type,
                  std::span<const size_t> dims);

// With no strides, and unchecked but for its rank.
tw_layout shape_only(tw_type type, std::span<const size_t> dims);
tw_layout dense_layout(tw_type type, std::span<const size_t> dims);

void require_type(const tw_layout& layout, const char* name, tw_type type);
void require_rank(const tw_layout& layout, const char* name, size_t rank, const char* shape);

// Writes a caller's layout as part of a cache's key, and returns the end.
inline constexpr size_t kMaxLayoutWords = 3 + 2 * TW_MAX_RANK;
size_t* write_key(const tw_layout& given, size_t* key);

// An axis of a tensor of this rank. A negative one counts from the end.
size_t checked_axis(int64_t axis, size_t rank);

// The rest take resolved layouts.

size_t element_count(const tw_layout& layout);

// From the first element to the end of the last.
size_t span_bytes(const tw_layout& layout);

inline bool is_dense(const tw_layout& layout) {
  return span_bytes(layout) == element_count(layout) * element_bytes(layout.type);
}

// The bytes that may be read from its start, whether or not they are wanted: 0 if it has gaps.
inline size_t dense_bytes(const tw_layout& layout) {
  return is_dense(layout) ? span_bytes(layout) : 0;
}

// Whether its strides are in row-major order, with a dense last dimension, as the API asks.
bool is_row_major(const tw_layout& layout);

struct Dimension {
  size_t length, stride;
};

// Dimensions [first, last) as one, if they are evenly spaced.
std::optional<Dimension> flatten(const tw_layout& layout, size_t first, size_t last);

// Whether two tensors that start at one address have each element in the same place.
bool same_elements(const tw_layout& a, const tw_layout& b);

// Whether two tensors may share a byte. Two slices along one dimension of a tensor do not.
bool overlap(const tw_layout& a, const void* a_data, const tw_layout& b, const void* b_data);

}  // namespace tw
