#include "src/operators/attention/block_product.h"

#include <algorithm>

namespace tw {

BlockProduct::BlockProduct(Side side, const Heads& tensor, size_t rows, size_t block_keys,
                           size_t& scratch_bytes)
    : side_(side), head_size_(tensor.columns.length), block_keys_(block_keys) {
  const auto oriented = [&](size_t along_keys, size_t along_head) {
    return side == Side::keys ? std::pair(along_head, along_keys)
                              : std::pair(along_keys, along_head);
  };
  // A dimension of length 1 counts as dense.
  const size_t element = size_of(tensor.type);
  const auto [depth_stride, column_stride] =
      oriented(std::max(tensor.rows.stride, element), std::max(tensor.columns.stride, element));
  given_stride_ = std::max(depth_stride, column_stride) / element;

  const auto [depth, columns] = oriented(block_keys, head_size_);
  const IgemmKernel& packed = choose_kernel(tensor.type, 1, depth, columns);
  kernel_ = in_place_kernel(
      {.type = tensor.type, .depth_stride = depth_stride, .column_stride = column_stride}, packed,
      rows, columns, depth);
  if (kernel_ != nullptr) return;
  kernel_ = &packed;
  for (const size_t keys : {block_keys, tensor.rows.length % block_keys}) {
    const auto [height, width] = oriented(keys, head_size_);
    if (keys != 0)
      packers_.emplace_back(
          PanelLayout(packed, height, width).packing(depth_stride, column_stride));
  }
  packed_ = reserve<std::byte>(scratch_bytes,
                               PanelLayout(packed, depth, columns).bytes() + kMaxVectorBytes);
}

PackedView BlockProduct::view(const void* first, size_t keys, std::byte* scratch) const {
  if (packers_.empty()) return {first, given_stride_, 0};
  packers_[keys == block_keys_ ? 0 : 1].run(first, packed_.in(scratch));
  return {packed_.in(scratch), side_ == Side::keys ? head_size_ : keys, 0};
}

void BlockProduct::multiply(const Rows& rows, const PackedView& block, size_t keys,
                            size_t live) const {
  IgemmArgs args = {};
  args.taps = 1, args.b = block, args.start_stride = rows.out_stride;
  args.depth = side_ == Side::keys ? head_size_ : live;
  // A kernel takes its last panel to be as narrow as its columns.
  args.columns =
      side_ == Side::values
          ? head_size_
          : std::min(round_up(live, packers_.empty() ? 1 : kernel_->panel_columns), keys);
  float* out[kMaxTileRows];
  const Split tiles = Split::at_most(rows.a.size(), kernel_->max_rows);
  for (size_t tile = 0; tile < tiles.parts(); ++tile) {
    const Range some = tiles[tile];
    for (size_t i = 0; i < some.size(); ++i) out[i] = rows.out + (some.begin + i) * rows.out_stride;
    args.rows = some.size(), args.a = &rows.a[some.begin], args.out = out;
    args.start = rows.accumulates ? out[0] : nullptr;
    args.prefetch.a = args.a[0];
    kernel_->run(args);
  }
}

}  // namespace tw
