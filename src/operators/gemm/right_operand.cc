#include "src/operators/gemm/right_operand.h"

#include <algorithm>

#include "src/dispatch/machine.h"

namespace tw {

const IgemmKernel* in_place_kernel(const RightOperand& right, const IgemmKernel& packed, size_t m,
                                   size_t n, size_t k) {
  const double vectors = 1.0 * k * divide_up(n, packed.lanes);
  const bool transposed = right.depth_stride == size_of(right.type);
  const double packing = m * row_slots(packed, 1, k, n) + (transposed ? 4 : 2.5) * vectors + 100;
  if (transposed) {
    const auto* dot = find_kernel<IgemmKernel>([&](const IgemmKernel& kernel) {
      return kernel.weights == right.type && kernel.column_step == 1;
    });
    return m * row_slots(*dot, 1, k, n) <= packing ? dot : nullptr;
  }
  const auto* axpy = find_kernel<AxpyKernel>(
      [&](const AxpyKernel& kernel) { return kernel.weights == right.type; });
  return m * (1.6 * vectors + 4.0 * k) <= packing + 20.0 * k / m ? axpy : nullptr;
}

RightBlocks::RightBlocks(const RightOperand& right, size_t m, size_t n, size_t k,
                         size_t& scratch_bytes)
    : right_(right), kernel_(right.kernel), columns_(n) {
  bool packs = false;
  if (right.panels == nullptr) {
    const IgemmKernel& packed = choose_kernel(right.type, 1, k, n);
    kernel_ = in_place_kernel(right, packed, m, n, k);
    if ((packs = kernel_ == nullptr)) kernel_ = &packed;
  }
  const IgemmKernel& source = *kernel_;
  const size_t panel = source.panel_columns;
  // Each tile of rows would convert f16 again. A few tiles gain more by prefetching as they go.
  if (source.weights == Type::f16 && m > 8 * source.max_rows &&
      (packs || right.panels != nullptr)) {
    widener_.emplace(Type::f16, Type::f32);
    kernel_ = find_kernel<IgemmKernel>([&](const IgemmKernel& kernel) {
      return kernel.weights == Type::f32 && kernel.panel_columns == panel &&
             kernel.isa == source.isa;
    });
  }

  // A matrix of rows is read in pieces as wide as a block, which should not be short.
  const bool by_rows = right.depth_stride > right.column_stride;
  const size_t longest = by_rows && packs                   ? 256
                         : by_rows && m > kernel_->max_rows ? 64
                                                            : kLongestSum;
  longest_depth_ = std::min(block_floats() / panel, longest);
  depths_ = Split(k, std::max<size_t>(divide_up(k, longest_depth_), 1));
  const size_t depth = depths_.largest();
  // A single tile reads each weight once, and needs no blocks.
  unblocked_ = m <= kernel_->max_rows && !packs;
  block_columns_ = columns_for(depth);

  for (size_t i = 0; packs && i < 4; ++i) {
    const PanelLayout block(source, depths_[i % 2 * (depths_.parts() - 1)].size(),
                            i < 2 ? block_columns_ : n % block_columns_);
    packers_.emplace_back(block.packing(right.depth_stride, right.column_stride));
  }
  if (packs)
    packed_ = reserve<std::byte>(scratch_bytes, depth * block_columns_ * size_of(right.type));
  if (widener_) widened_ = reserve<float>(scratch_bytes, depth * block_columns_ + kMaxLanes);
}

size_t RightBlocks::columns_for(size_t depth) const {
  constexpr size_t kWidestBlock = 4096;
  const size_t panel = kernel_->panel_columns;
  const size_t most = unblocked_ ? kWidestBlock : block_floats() / std::max<size_t>(depth, 1);
  return Split::at_most(divide_up(columns_, panel), std::max<size_t>(most / panel, 1)).largest() *
         panel;
}

void RightBlocks::fit_depth(size_t depth) {
  if (!is_copied()) block_columns_ = columns_for(depth);
}

PackedView RightBlocks::widen(PackedView packed, size_t depth, size_t columns,
                              float* floats) const {
  const PanelLayout block(*kernel_, depth, columns);
  for (const Range part : block.parts()) {
    if (part.empty()) continue;
    const size_t width = block.width(part.begin);
    (*widener_)({static_cast<const F16*>(packed.panels) + part.begin * packed.panel_rows +
                     packed.first_row * width,
                 floats + part.begin * depth,
                 depth * width,
                 {divide_up(part.size(), width), width * packed.panel_rows * sizeof(F16),
                  block.offset(width)}});
  }
  return {floats, depth, 0};
}

PackedView RightBlocks::view(const void* matrix, size_t group, Range depth, Range columns,
                             std::byte* scratch) const {
  PackedView view;
  if (right_.panels != nullptr) {
    view = {advance(matrix, group * right_.panels->elements() * size_of(right_.type) +
                                right_.panels->offset(columns.begin)),
            right_.panels->rows(), depth.begin};
  } else if (packers_.empty()) {
    view = {advance(matrix, columns.begin * right_.column_stride),
            std::max(right_.depth_stride, right_.column_stride) / size_of(right_.type),
            depth.begin};
  } else {
    packers_[(depth.size() != depths_.largest() ? 1 : 0) +
             (columns.size() != block_columns_ ? 2 : 0)]
        .run(advance(matrix,
                     depth.begin * right_.depth_stride + columns.begin * right_.column_stride),
             packed_.in(scratch));
    view = {packed_.in(scratch), depth.size(), 0};
  }
  return widener_ ? widen(view, depth.size(), columns.size(), widened_.in(scratch)) : view;
}

}  // namespace tw
