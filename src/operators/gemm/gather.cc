#include "src/operators/gemm/gather.h"

#include <algorithm>
#include <cstring>

namespace tw {

WindowGatherer::WindowGatherer(const Geometry& geometry, size_t dense_bytes, const Format& format)
    : geometry_(geometry),
      format_(format),
      widener_(format.src, format.dst),
      dense_taps_(geometry.w.kernel == 1 ||
                  (geometry.w.dilation == 1 &&
                   geometry.input.pixel == format.channels * size_of(format.src))),
      tap_bytes_(format.channels * size_of(format.dst)),
      dense_bytes_(dense_bytes),
      spills_((geometry.taps() - geometry.w.kernel) * tap_bytes_ +
                  widener_.width() * size_of(format.dst) >
              format.row_bytes) {}

// Short runs are read as whole vectors wherever that stays inside the input. What they spill, the
// next run overwrites, or a zero weight meets.
void WindowGatherer::widen(const void* input, WidenArgs args) const {
  args.zero = format_.shift;
  if (args.count < widener_.width()) {
    const size_t reach =
        reinterpret_cast<uintptr_t>(args.src) - reinterpret_cast<uintptr_t>(input) +
        (args.inner.length - 1) * args.inner.src + (args.outer.length - 1) * args.outer.src +
        widener_.width() * size_of(format_.src);
    const bool one_run = args.inner.src == args.count * size_of(format_.src) &&
                         args.inner.dst == args.count * size_of(format_.dst);
    if (!one_run && args.count != 0 && reach <= dense_bytes_) args.count = widener_.width();
  }
  widener_(args);
}

void WindowGatherer::pad(std::byte* dst, size_t taps) const {
  const int zero = format_.zero_point - format_.shift;
  if (format_.dst == Type::s16) {
    std::fill_n(reinterpret_cast<int16_t*>(dst), taps * format_.channels,
                static_cast<int16_t>(zero));
  } else if (taps != 0) {
    std::memset(dst, zero, taps * tap_bytes_);
  }
}

void WindowGatherer::gather_clipped(const void* input, const void* corner, Pixel pixel,
                                    std::byte* dst) const {
  const auto &h = geometry_.h, &w = geometry_.w;
  const Range rows = h.taps(pixel.y), columns = w.taps(pixel.x);
  const size_t run_taps = dense_taps_ ? columns.size() : 1;
  size_t done = 0;
  for (size_t ky = rows.begin; ky < rows.end && !columns.empty(); ++ky) {
    const size_t tap = ky * w.kernel + columns.begin;
    pad(dst + done * tap_bytes_, tap - done);
    widen(input,
          {.src = geometry_.input.at(corner, 0, ky * h.dilation, columns.begin * w.dilation),
           .dst = dst + tap * tap_bytes_,
           .count = run_taps * format_.channels,
           .inner = {columns.size() / run_taps, w.dilation * geometry_.input.pixel, tap_bytes_}});
    done = tap + columns.size();
  }
  pad(dst + done * tap_bytes_, h.kernel * w.kernel - done);
}

void WindowGatherer::gather_slice(const void* input, const void* corner, Pixel pixel, size_t pixels,
                                  std::byte* dst) const {
  const auto &h = geometry_.h, &w = geometry_.w;
  const ImageStrides& strides = geometry_.input;
  const Loop down = {h.kernel, h.dilation * strides.row, w.kernel * tap_bytes_};
  if (!geometry_.is_interior_in_image(pixel)) return gather_clipped(input, corner, pixel, dst);
  if (!dense_taps_)
    return widen(
        input,
        {corner, dst, format_.channels, {w.kernel, w.dilation * strides.pixel, tap_bytes_}, down});
  const Loop along = {pixels, w.stride * strides.pixel, format_.row_bytes};
  // The long loop is best inside.
  const bool along_inside = h.kernel == 1 || !spills_;
  widen(input, {corner, dst, w.kernel * format_.channels, along_inside ? along : down,
                along_inside ? down : along});
}

void WindowGatherer::gather(const void* input, size_t first_channel, const PixelWalk& walk,
                            Pixel first, size_t pixels, std::byte* rows) const {
  const Axis& z = geometry_.z;
  const size_t slice_taps = geometry_.h.kernel * geometry_.w.kernel;
  const bool joins = dense_taps_ && (z.kernel == 1 || !spills_);
  Pixel pixel = first;
  for (size_t taken = 0; pixels != 0; pixels -= taken, rows += taken * format_.row_bytes) {
    taken =
        joins && geometry_.is_interior_in_image(pixel)
            ? std::min({pixels, walk.left_in_row(pixel), geometry_.interior_columns.end - pixel.x})
            : 1;
    const void* corner =
        geometry_.corner(advance(input, first_channel * size_of(format_.src)), pixel);
    for (size_t kz = 0; kz < z.kernel; ++kz) {
      std::byte* const dst = rows + kz * slice_taps * tap_bytes_;
      if (z.start(pixel.n) + kz * z.dilation < z.input) {
        gather_slice(input, geometry_.input.at(corner, kz * z.dilation, 0, 0), pixel, taken, dst);
      } else {
        for (size_t i = 0; i < taken; ++i) pad(dst + i * format_.row_bytes, slice_taps);
      }
    }
    walk.move(pixel, taken);
  }
}

void WindowGatherer::gather_band(const void* input, size_t first_channel, Pixel first,
                                 size_t pixels, std::byte* band) const {
  const auto &h = geometry_.h, &w = geometry_.w;
  const size_t width = (pixels - 1) * w.stride + w.kernel;
  const Range rows = h.taps(first.y), columns = inside(w.start(first.x), 1, width, w.input);
  const void* corner =
      geometry_.corner(advance(input, first_channel * size_of(format_.src)), first);
  for (size_t ky = 0; ky < h.kernel; ++ky, band += format_.row_bytes) {
    if (!rows.contains(ky) || columns.empty()) {
      pad(band, width);
      continue;
    }
    pad(band, columns.begin);
    widen(input, {.src = geometry_.input.at(corner, 0, ky * h.dilation, columns.begin),
                  .dst = band + columns.begin * tap_bytes_,
                  .count = format_.channels,
                  .inner = {columns.size(), geometry_.input.pixel, tap_bytes_}});
    pad(band + columns.end * tap_bytes_, width - columns.end);
  }
}

}  // namespace tw
