#include "src/graph/view.h"

#include <algorithm>
#include <numeric>

#include "src/operators/tensor.h"
#include "src/runtime/inplace_vector.h"
#include "src/runtime/sizes.h"

namespace tw {
namespace {

// The shortest stretches of two shapes' axes that have as many elements as each other. Neither
// shape is empty.
struct Stretch {
  Range from, to;
};

using Stretches = InplaceVector<Stretch, TW_MAX_RANK>;

Stretches matching_stretches(std::span<const size_t> from, std::span<const size_t> to) {
  Stretches stretches;
  for (size_t i = 0, j = 0; i < from.size() && j < to.size();) {
    Stretch stretch = {{i, i}, {j, j}};
    for (size_t left = from[i++], right = to[j++]; left != right;)
      left < right ? left *= from[i++] : right *= to[j++];
    stretch.from.end = i, stretch.to.end = j;
    stretches.push_back(stretch);
  }
  return stretches;
}

}  // namespace

AxisOrder row_major_order(size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder inverse(const AxisOrder& permutation) {
  AxisOrder result(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) result[permutation[i]] = i;
  return result;
}

View::View(size_t buffer_index, const tw_layout& strided, size_t first_byte)
    : buffer(buffer_index), offset(first_byte), layout(strided) {
  if (element_count(layout) == 0) layout = dense_layout(layout.type, dims_of(strided));
  for (size_t i = layout.rank, next = element_bytes(layout.type); i-- > 0;
       next = layout.dims[i] * layout.strides[i]) {
    if (layout.dims[i] == 1) layout.strides[i] = next;
  }
}

View View::dense(size_t buffer_index, const tw_layout& shape, const AxisOrder& order) {
  tw_layout layout = shape;
  for (size_t i = order.size(), stride = element_bytes(shape.type); i-- > 0;
       stride *= shape.dims[order[i]])
    layout.strides[order[i]] = stride;
  return {buffer_index, layout};
}

bool View::operator==(const View& other) const {
  return buffer == other.buffer && offset == other.offset && same_elements(layout, other.layout);
}

View View::permuted(const AxisOrder& permutation) const {
  tw_layout result = layout;
  for (size_t i = 0; i < layout.rank; ++i)
    result.dims[i] = layout.dims[permutation[i]],
    result.strides[i] = layout.strides[permutation[i]];
  return {buffer, result, offset};
}

View View::sliced(size_t axis, size_t start, size_t length, size_t step) const {
  tw_layout result = layout;
  result.dims[axis] = length, result.strides[axis] *= step;
  return {buffer, result, offset + start * layout.strides[axis]};
}

View View::broadcast_to(std::span<const size_t> dims) const {
  tw_layout result = shape_only(layout.type, dims);
  for (size_t i = 0; i < layout.rank; ++i) {
    if (layout.dims[i] != 1) result.strides[dims.size() - layout.rank + i] = layout.strides[i];
  }
  return {buffer, result, offset};
}

std::optional<View> View::reshaped(std::span<const size_t> dims) const {
  tw_layout result = shape_only(layout.type, dims);
  if (element_count(result) != element_count(layout)) return std::nullopt;
  if (element_count(layout) == 0) return View(buffer, result, offset);
  for (const auto& [from, to] : matching_stretches(dims_of(layout), dims)) {
    const std::optional<Dimension> flat = flatten(layout, from.begin, from.end);
    if (!flat) return std::nullopt;
    for (size_t j = to.end, stride = flat->stride; j-- > to.begin; stride *= dims[j])
      result.strides[j] = stride;
  }
  return View(buffer, result, offset);
}

AxisOrder View::memory_order() const {
  AxisOrder order = row_major_order(layout.rank);
  const auto key = [&](size_t axis) {
    return layout.dims[axis] == 1 ? SIZE_MAX : layout.strides[axis];
  };
  std::ranges::sort(order,
                    [&](size_t a, size_t b) { return key(a) != key(b) ? key(a) > key(b) : a < b; });
  return order;
}

bool View::is_in(const AxisOrder& order) const { return is_row_major(permuted(order).layout); }

AxisOrder order_for_reshape(const View& view, std::span<const size_t> dims) {
  const tw_layout& layout = view.layout;
  const auto least_stride = [&](const Stretch& stretch) {
    size_t least = SIZE_MAX;
    for (size_t i = stretch.from.begin; i < stretch.from.end; ++i) {
      if (layout.dims[i] != 1) least = std::min(least, layout.strides[i]);
    }
    return least;
  };
  Stretches stretches = matching_stretches(dims_of(layout), dims);
  AxisOrder order;
  // Any axes after the last stretch have length 1.
  for (size_t i = stretches.empty() ? 0 : stretches.back().from.end; i < layout.rank; ++i)
    order.push_back(i);
  std::ranges::sort(stretches, std::greater(), least_stride);
  for (const Stretch& stretch : stretches) {
    for (size_t i = stretch.from.begin; i < stretch.from.end; ++i) order.push_back(i);
  }
  return order;
}

}  // namespace tw
