// Transpose, depth-to-space and space-to-depth, as the loops that they copy through.
#include <array>
#include <vector>

#include "src/operators/create.h"
#include "src/operators/layout/rearrangement.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

class Transpose final : public Operator {
 public:
  explicit Transpose(const tw_transpose_desc& desc) {
    if (desc.rank > TW_MAX_RANK)
      invalid("the permutation has %zu axes: the limit is %d", desc.rank, TW_MAX_RANK);
    const auto rank = static_cast<int32_t>(desc.rank);
    for (int32_t i = 0; i < rank; ++i) {
      const int32_t given = non_null(desc.permutation, "permutation")[i];
      if (given < -rank || given >= rank)
        invalid("permutation[%d] is %d: out of range for rank %d", i, given, rank);
      const size_t axis = given < 0 ? given + rank : given;
      if (std::ranges::count(axes_, axis) != 0) invalid("the permutation has axis %zu twice", axis);
      axes_.push_back(axis);
    }
  }

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    const tw_layout& input = desc.input;
    require_rank(input, "input", axes_.size(), "the permutation has");
    std::vector<size_t> dims;
    for (const size_t axis : axes_) dims.push_back(input.dims[axis]);
    const tw_layout output = resolve(desc.output, "output", input.type, dims);
    CopySpec copy = {element_bytes(input.type), {}};
    for (size_t i = 0; i < dims.size(); ++i)
      copy.loops.push_back({dims[i], input.strides[axes_[i]], output.strides[i]});
    return plan_rearrangement({input, output}, desc, {{}, {copy}});
  }

 private:
  std::vector<size_t> axes_;
};

// The places of the height, the width and the channels among an image's dimensions.
struct ImageAxes {
  ImageAxes(tw_image_layout layout, const char* name)
      : y(layout == TW_NHWC ? 1 : 2), x(y + 1), c(layout == TW_NHWC ? 3 : 1) {
    if (layout != TW_NHWC && layout != TW_NCHW)
      invalid("%s is %d: it must be TW_NHWC or TW_NCHW", name, layout);
  }

  size_t y, x, c;
};

class BlockShuffle final : public Operator {
 public:
  BlockShuffle(const tw_depth_to_space_desc& desc, bool to_space)
      : block_(desc.block),
        order_(desc.order),
        in_(desc.input_layout, "input_layout"),
        out_(desc.output_layout, "output_layout"),
        to_space_(to_space) {
    constexpr size_t kMaxBlock = limit_by_width(20, 14);
    if (block_ < 2 || block_ > kMaxBlock)
      invalid("block is %zu: it must be 2 to %zu", block_, kMaxBlock);
    if (order_ != TW_DCR && order_ != TW_CRD)
      invalid("order is %d: it must be TW_DCR or TW_CRD", order_);
  }

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    const tw_layout& input = desc.input;
    require_rank(input, "input", 4, in_.c == 3 ? "[N, H, W, C]" : "[N, C, H, W]");
    const auto scaled = [&](size_t axis, const char* name, size_t factor, bool grows) {
      const size_t length = input.dims[axis];
      if (!grows && length % factor != 0) {
        invalid("the input's %s, %zu, is not divisible by %zu, for a block of %zu", name, length,
                factor, block_);
      }
      return grows ? checked_product({length, factor}, "the output") : length / factor;
    };
    std::array<size_t, 4> dims = {input.dims[0]};
    dims[out_.y] = scaled(in_.y, "height", block_, to_space_);
    dims[out_.x] = scaled(in_.x, "width", block_, to_space_);
    dims[out_.c] = scaled(in_.c, "channel count", block_ * block_, !to_space_);
    const tw_layout output = resolve(desc.output, "output", input.type, dims);
    const CopySpec copy = to_space_ ? depth_to_space(input, in_, output, out_)
                                    : depth_to_space(output, out_, input, in_).reversed();
    return plan_rearrangement({input, output}, desc, {{}, {copy}});
  }

 private:
  CopySpec depth_to_space(const tw_layout& deep, ImageAxes d, const tw_layout& wide,
                          ImageAxes w) const {
    const size_t channels = wide.dims[w.c], channel = deep.strides[d.c];
    const size_t column_in_block = order_ == TW_DCR ? channels * channel : channel;
    return {
        element_bytes(deep.type),
        {{deep.dims[0], deep.strides[0], wide.strides[0]},
         {deep.dims[d.y], deep.strides[d.y], block_ * wide.strides[w.y]},
         {deep.dims[d.x], deep.strides[d.x], block_ * wide.strides[w.x]},
         {block_, block_ * column_in_block, wide.strides[w.y]},
         {block_, column_in_block, wide.strides[w.x]},
         {channels, order_ == TW_DCR ? channel : block_ * block_ * channel, wide.strides[w.c]}}};
  }

  size_t block_;
  tw_block_order order_;
  ImageAxes in_, out_;
  bool to_space_;
};

}  // namespace

std::shared_ptr<Operator> create(const tw_transpose_desc& desc) {
  return std::make_shared<Transpose>(desc);
}

std::shared_ptr<Operator> create(const tw_depth_to_space_desc& desc) {
  return std::make_shared<BlockShuffle>(desc, true);
}

std::shared_ptr<Operator> create_space_to_depth(const tw_depth_to_space_desc& desc) {
  return std::make_shared<BlockShuffle>(desc, false);
}

}  // namespace tw
