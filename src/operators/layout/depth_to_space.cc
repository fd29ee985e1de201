// Depth-to-space and space-to-depth, as the loops that they copy through.
#include <array>
#include <vector>

#include "src/operators/create.h"
#include "src/operators/layout/rearrangement.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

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

  bool reads(const tw_layout&) const override { return true; }

  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    const tw_layout& input = inputs[kInput];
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
    return {shape_only(input.type, dims)};
  }

  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override {
    const tw_layout input = tensors.input(), output = tensors.output();
    const CopySpec copy = to_space_ ? depth_to_space(input, in_, output, out_)
                                    : depth_to_space(output, out_, input, in_).reversed();
    return plan_rearrangement(tensors, options, {{}, {copy}});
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

std::shared_ptr<Operator> create(const tw_depth_to_space_desc& desc) {
  return std::make_shared<BlockShuffle>(desc, true);
}

std::shared_ptr<Operator> create_space_to_depth(const tw_depth_to_space_desc& desc) {
  return std::make_shared<BlockShuffle>(desc, false);
}

}  // namespace tw
