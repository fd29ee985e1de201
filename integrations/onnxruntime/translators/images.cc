#include "integrations/onnxruntime/translators/images.h"

namespace tw::ort {
namespace {

size_t window_size(int64_t value, int64_t least) {
  constexpr int64_t kLimit = sizeof(size_t) > 4 ? 1 << 20 : 1 << 14;  // as tw_window gives it
  require(value >= least && value <= kLimit, "its window is out of range");
  return value;
}

void fill_window(const Node& node, const Integers& kernel, auto& window) {
  const size_t axes = kernel.size();
  require_image(axes + 2);
  const Integers strides = node.attribute("strides", Integers(axes, 1));
  const Integers dilations = node.attribute("dilations", Integers(axes, 1));
  const Integers pads =
      auto_pad(node) == "NOTSET" ? node.attribute("pads", Integers(2 * axes)) : Integers(2 * axes);
  require(strides.size() == axes && dilations.size() == axes && pads.size() == 2 * axes,
          "its attributes differ in rank");
  const size_t all = std::size(window.kernel);
  window.same_padding = auto_pad(node).starts_with("SAME");
  for (size_t i = 0; i < axes; ++i) {
    const size_t axis = i + all - axes;
    window.kernel[axis] = window_size(kernel[i], 1);
    window.stride[axis] = window_size(strides[i], 1);
    window.dilation[axis] = window_size(dilations[i], 1);
    window.padding[axis] = window_size(pads[i], 0);
    window.padding[axis + all] = window_size(pads[axes + i], 0);
    // Where the padding comes out negative, the host skips pixels at the start.
    require(!window.same_padding || strides[i] <= (kernel[i] - 1) * dilations[i] + 2,
            "hosts differ on SAME padding with a stride well over the window");
  }
}

}  // namespace

void require_image(size_t rank) {
  require(rank >= 3 && rank <= 5, "it does not have one, two or three spatial axes");
}

Tensor to_nhwc(Builder& builder, const Tensor& x, size_t rank) {
  require_image(rank);
  if (rank == 5) return builder.transpose(x, {0, 2, 3, 4, 1});
  const Integers one_row = {TW_INPUT_DIM(0), TW_INPUT_DIM(1), 1, TW_INPUT_DIM(2)};
  return builder.transpose(rank == 3 ? builder.reshape(x, one_row) : x, {0, 2, 3, 1});
}

Tensor from_nhwc(Builder& builder, const Tensor& y, size_t rank) {
  if (rank == 5) return builder.transpose(y, {0, 4, 1, 2, 3});
  const Tensor planar = builder.transpose(y, {0, 3, 1, 2});
  return rank == 3 ? builder.reshape(planar, {TW_INPUT_DIM(0), TW_INPUT_DIM(1), TW_INPUT_DIM(3)})
                   : planar;
}

// The host takes an empty one for the default.
std::string auto_pad(const Node& node) {
  const std::string mode = node.text("auto_pad", "");
  return mode.empty() ? "NOTSET" : mode;
}

void read_window(const Node& node, const Integers& kernel, tw_window3d& window) {
  fill_window(node, kernel, window);
}
void read_window(const Node& node, const Integers& kernel, tw_window& window) {
  fill_window(node, kernel, window);
}

tw_window_flags padding_flags(const Node& node) {
  return auto_pad(node) == "SAME_LOWER" ? TW_LARGER_HALF_FIRST : 0;
}

}  // namespace tw::ort
