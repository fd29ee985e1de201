#include "integrations/litert/sparse.h"

#include <cstring>

namespace tw::litert {
namespace {

constexpr const char* kMalformed = "its sparse weights are malformed";

size_t item(const IntList* list, size_t place) {
  require(list != nullptr && place < list->items().size() && list->items()[place] >= 0, kMalformed);
  return list->items()[place];
}

class Scatterer {
 public:
  Scatterer(const HostTensor& tensor, const tw_layout& layout, std::span<std::byte> dense)
      : tensor_(tensor),
        tree_(*tensor.sparsity),
        element_(tw_element_bytes(layout.type)),
        dense_(dense),
        strides_(tree_.level_count) {
    std::vector<size_t> axis_strides(layout.rank, element_);
    for (size_t axis = layout.rank; axis-- > 1;)
      axis_strides[axis - 1] = axis_strides[axis] * layout.dims[axis];
    // The blocks' levels are the last, and each makes its axis's own level take longer steps.
    for (size_t level = strides_.size(); level-- > 0;) {
      const size_t given = item(tree_.level_axes, level);
      const size_t axis = given < layout.rank ? given : item(tree_.block_axes, given - layout.rank);
      require(axis < layout.rank, kMalformed);
      strides_[level] = axis_strides[axis];
      axis_strides[axis] *= tree_.levels[level].length;
    }
  }

  // `place` counts the nodes of this level that come before.
  void visit(size_t level, size_t place, size_t offset) const {
    if (level == strides_.size()) {
      require(place < tensor_.bytes / element_ && offset < dense_.size(), kMalformed);
      std::memcpy(&dense_[offset], static_cast<const std::byte*>(tensor_.data) + place * element_,
                  element_);
      return;
    }
    const auto& [is_compressed, length, segments, indices] = tree_.levels[level];
    const size_t first = is_compressed != 0 ? item(segments, place) : place * length;
    const size_t end = is_compressed != 0 ? item(segments, place + 1) : first + std::max(length, 0);
    for (size_t child = first; child < end; ++child)
      visit(level + 1, child,
            offset + (is_compressed != 0 ? item(indices, child) : child - first) * strides_[level]);
  }

 private:
  const HostTensor& tensor_;
  const Sparsity& tree_;
  size_t element_;
  std::span<std::byte> dense_;
  std::vector<size_t> strides_;  // of each level, in bytes
};

}  // namespace

Constant densify(const HostTensor& tensor) {
  const tw_layout layout = layout_of(tensor);
  require(layout.type != TW_TYPE_NONE && layout.rank <= TW_MAX_RANK &&
              tensor.sparsity->level_count <= 2 * TW_MAX_RANK,
          kMalformed);
  const auto dense = std::make_shared<std::vector<std::byte>>(client::dense_bytes(layout));
  Scatterer(tensor, layout, *dense).visit(0, 0, 0);
  return {layout, dense->data(), dense};
}

}  // namespace tw::litert
