#include "src/operators/window.h"

#include <span>

#include "src/runtime/error.h"

namespace tw {
namespace {

void check_each(std::span<const size_t> values, const char* name, size_t least) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] < least || values[i] > kMaxWindow) {
      invalid("%s[%zu] is %zu: it must be %zu to %zu", name, i, values[i], least, kMaxWindow);
    }
  }
}

void check_window(const auto& window, tw_window_flags flags) {
  if ((flags &
       ~tw_window_flags{TW_LARGER_HALF_FIRST | TW_ROUND_TOWARDS_ZERO | TW_COUNT_OVERHANG}) != 0)
    invalid("window_flags is %#zx, which has unknown bits", flags);
  check_each(window.kernel, "kernel", 1);
  check_each(window.stride, "stride", 1);
  check_each(window.dilation, "dilation", 1);
  check_each(window.padding, "padding", 0);
  if (window.same_padding && std::ranges::max(window.padding) != 0)
    invalid("padding is not zero, though same_padding is set");
}

}  // namespace

Range Axis::interior() const {
  return extent() > input ? Range{0, 0} : inside(start(0), stride, output, input - extent() + 1);
}

double Axis::live_share(size_t together) const {
  double live = 0;
  for (size_t tap = 0; tap < kernel; ++tap) {
    const Range outputs =
        inside(start(0) + static_cast<ptrdiff_t>(tap * dilation), stride, output, input);
    if (!outputs.empty()) live += std::min(outputs.size() + together - 1, output);
  }
  return live / kernel / output;
}

Window Window::of(const tw_window& given, tw_window_flags flags) {
  check_window(given, flags);
  return {given, flags};
}

Window Window::of(const tw_window3d& given, tw_window_flags flags) {
  check_window(given, flags);
  Window window = {TW_WINDOW_INIT, flags, 3};
  window.same_padding = given.same_padding;
  for (size_t i = 0; i < 3; ++i) {
    window.set(i == 0 ? kDepthAxis : i - 1, {.kernel = given.kernel[i],
                                             .stride = given.stride[i],
                                             .dilation = given.dilation[i],
                                             .padding = given.padding[i],
                                             .end_padding = given.padding[i + 3]});
  }
  return window;
}

Axis Window::along(size_t axis) const {
  if (axis == kDepthAxis) return z;
  return {.kernel = kernel[axis],
          .stride = stride[axis],
          .dilation = dilation[axis],
          .padding = padding[axis],
          .end_padding = padding[axis + 2]};
}

void Window::set(size_t axis, const Axis& path) {
  if (axis == kDepthAxis) return void(z = path);
  kernel[axis] = path.kernel, stride[axis] = path.stride, dilation[axis] = path.dilation;
  padding[axis] = path.padding, padding[axis + 2] = path.end_padding;
}

Axis slide(const Window& window, size_t dimension, size_t length, bool ceil_mode) {
  Axis axis = window.along(dimension);
  axis.input = length, axis.output = 0;
  if (window.same_padding) {
    if (length == 0) return axis;
    const size_t reach = round_down(length - 1, axis.stride) + axis.extent();
    const size_t total = std::max(reach, length) - length;
    axis.padding = (total + ((window.flags & TW_LARGER_HALF_FIRST) != 0 ? 1 : 0)) / 2;
    axis.end_padding = total - axis.padding;
  }
  const size_t padded = length + axis.padding + axis.end_padding;
  if ((window.flags & TW_ROUND_TOWARDS_ZERO) != 0 && padded < axis.extent() &&
      axis.extent() - padded < 2 * axis.stride) {
    const size_t overhang = axis.extent() - padded;
    axis.output = overhang < axis.stride ? 1 : 0;
    if ((window.flags & TW_COUNT_OVERHANG) != 0 && !ceil_mode) axis.end_padding += overhang;
    return axis;
  }
  const size_t reach = padded + (ceil_mode && !window.same_padding ? axis.stride - 1 : 0);
  if (reach >= axis.extent()) axis.output = (reach - axis.extent()) / axis.stride + 1;
  if (ceil_mode && axis.output != 0 && (axis.output - 1) * axis.stride >= length + axis.padding) {
    --axis.output;
  }
  if (axis.output == 0) {
    invalid("the output %s would be under 1: the kernel spans %zu, and the padded input only %zu",
            kAxisNames[dimension], axis.extent(), padded);
  }
  return axis;
}

}  // namespace tw
