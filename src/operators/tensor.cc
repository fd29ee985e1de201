#include "src/operators/tensor.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "src/runtime/error.h"
#include "src/runtime/sizes.h"

namespace tw {
namespace {

void check_rank(size_t rank, const char* name) {
  if (rank > TW_MAX_RANK) invalid("%s has rank %zu: the limit is %d", name, rank, TW_MAX_RANK);
}

}  // namespace

std::string shape_text(const tw_layout& layout) {
  std::string text = "[";
  for (size_t i = 0; i < layout.rank; ++i) {
    if (i != 0) text += ", ";
    text += std::to_string(layout.dims[i]);
  }
  return text + "]";
}

tw_layout resolve(const tw_layout& given, const char* name) {
  const size_t element = element_bytes(given.type);
  if (element == 0) invalid("%s.type is %d, which is not an element type", name, given.type);
  check_rank(given.rank, name);

  tw_layout layout = {given.type, given.rank, {}, {}};
  size_t dense = element, inner_span = element;
  for (size_t i = given.rank; i-- > 0;) {
    const size_t stride = given.strides[i] != 0 ? given.strides[i] : dense;
    const size_t length = std::max<size_t>(given.dims[i], 1);
    if (stride % element != 0) {
      invalid("%s.strides[%zu] is %zu: it must be a multiple of the element size, %zu", name, i,
              stride, element);
    }
    if (length > 1 && stride < inner_span) {
      invalid("%s.strides[%zu] is %zu: too small for the %zu bytes inside it", name, i, stride,
              inner_span);
    }
    const bool last = i + 1 == given.rank;
    if (last && length > 1 && stride != element) {
      unsupported("%s.strides[%zu] is %zu: the last dimension must be dense", name, i, stride);
    }
    layout.dims[i] = given.dims[i];
    layout.strides[i] = last ? element : stride;
    dense = checked_product({length, stride}, name);
    inner_span += dense - stride;
  }
  return layout;
}

tw_layout resolve(const tw_layout& given, const char* name, tw_type type,
                  std::span<const size_t> dims) {
  tw_layout wanted = given;
  wanted.type = type;
  wanted.rank = dims.size();
  std::ranges::copy(dims, wanted.dims);
  if (given.type != TW_TYPE_NONE) {
    require_type(given, name, type);
    check_rank(given.rank, name);
    if (!std::ranges::equal(std::span(given.dims, given.rank), dims)) {
      invalid("%s has shape %s: it must be %s", name, shape_text(given).c_str(),
              shape_text(wanted).c_str());
    }
  }
  return resolve(wanted, name);
}

tw_layout shape_only(tw_type type, std::span<const size_t> dims) {
  check_rank(dims.size(), "a tensor");
  tw_layout layout = {type, static_cast<uint32_t>(dims.size()), {}, {}};
  std::ranges::copy(dims, layout.dims);
  return layout;
}

tw_layout dense_layout(tw_type type, std::span<const size_t> dims) {
  return resolve(shape_only(type, dims), "a tensor");
}

void require_type(const tw_layout& layout, const char* name, tw_type type) {
  if (layout.type != type) {
    invalid("%s has type %s: it must be %s", name, type_name(layout.type), type_name(type));
  }
}

void require_rank(const tw_layout& layout, const char* name, size_t rank, const char* shape) {
  if (layout.rank != rank) {
    invalid("%s has shape %s: it must have rank %zu, as %s", name, shape_text(layout).c_str(), rank,
            shape);
  }
}

size_t* write_key(const tw_layout& given, size_t* key) {
  // A layout without a type gives only strides, for a rank that is yet to be inferred.
  size_t count =
      given.type != TW_TYPE_NONE ? std::min<size_t>(given.rank, TW_MAX_RANK) : TW_MAX_RANK;
  while (given.type == TW_TYPE_NONE && count != 0 && given.strides[count - 1] == 0) --count;
  *key++ = given.type, *key++ = given.rank, *key++ = count;
  for (size_t i = 0; i < count; ++i) *key++ = given.dims[i], *key++ = given.strides[i];
  return key;
}

size_t checked_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count)
    invalid("axis %lld is out of range for rank %zu", static_cast<long long>(axis), rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

size_t element_count(const tw_layout& layout) {
  return std::accumulate(layout.dims, layout.dims + layout.rank, size_t{1}, std::multiplies());
}

size_t span_bytes(const tw_layout& layout) {
  if (element_count(layout) == 0) return 0;
  size_t bytes = element_bytes(layout.type);
  for (size_t i = 0; i < layout.rank; ++i) bytes += (layout.dims[i] - 1) * layout.strides[i];
  return bytes;
}

bool is_row_major(const tw_layout& layout) {
  size_t inner_span = element_bytes(layout.type);
  for (size_t i = layout.rank; i-- > 0;) {
    if (layout.dims[i] <= 1) continue;
    if (i + 1 == layout.rank ? layout.strides[i] != inner_span : layout.strides[i] < inner_span)
      return false;
    inner_span += (layout.dims[i] - 1) * layout.strides[i];
  }
  return true;
}

std::optional<Dimension> flatten(const tw_layout& layout, size_t first, size_t last) {
  Dimension flat = {1, last != 0 ? layout.strides[last - 1] : 0};
  for (size_t i = last; i-- > first;) {
    if (flat.length == 1) {
      flat.stride = layout.strides[i];
    } else if (layout.dims[i] > 1 && flat.length != 0 &&
               layout.strides[i] != flat.length * flat.stride) {
      return std::nullopt;
    }
    flat.length *= layout.dims[i];
  }
  return flat;
}

bool same_elements(const tw_layout& a, const tw_layout& b) {
  if (a.type != b.type || !std::ranges::equal(dims_of(a), dims_of(b))) return false;
  for (size_t i = 0; i < a.rank; ++i) {
    if (a.dims[i] > 1 && a.strides[i] != b.strides[i]) return false;
  }
  return true;
}

bool overlap(const tw_layout& a, const void* a_data, const tw_layout& b, const void* b_data) {
  const auto a_start = reinterpret_cast<uintptr_t>(a_data);
  const auto b_start = reinterpret_cast<uintptr_t>(b_data);
  if (a_start > b_start) return overlap(b, b_data, a, a_data);
  if (b_start - a_start >= span_bytes(a) || span_bytes(b) == 0) return false;

  // Seen as blocks of its last few dimensions, each tensor has blocks that start a multiple of
  // `period` from its first. They are apart if their blocks take different parts of a period.
  for (size_t inner = 1; inner < std::max(a.rank, b.rank); ++inner) {
    size_t period = 0;
    const auto block_bytes = [&](const tw_layout& layout) {
      size_t bytes = element_bytes(layout.type);
      for (size_t i = 0; i < layout.rank; ++i) {
        if (i + inner >= layout.rank) {
          bytes += (layout.dims[i] - 1) * layout.strides[i];
        } else if (layout.dims[i] > 1) {
          period = std::gcd(period, layout.strides[i]);
        }
      }
      return bytes;
    };
    const size_t a_bytes = block_bytes(a), b_bytes = block_bytes(b);
    if (period == 0) break;
    const size_t shift = (b_start - a_start) % period;
    if (shift >= a_bytes && shift + b_bytes <= period) return false;
  }
  return true;
}

}  // namespace tw
