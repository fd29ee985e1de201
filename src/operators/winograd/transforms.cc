#include "src/operators/winograd/transforms.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tw {
namespace {

constexpr size_t kFloat = sizeof(float);

// A pass may read and write a vector past its channels.
size_t row_floats(size_t floats) { return odd_lines((floats + kMaxLanes) * kFloat) / kFloat; }

}  // namespace

TileTransforms::TileTransforms(Type type, const Geometry& geometry, const ChannelEpilogue& epilogue,
                               const WinogradBlocking& blocking, size_t columns,
                               size_t& scratch_bytes)
    : geometry_(geometry),
      epilogue_(epilogue),
      tile_(blocking.tile),
      element_(size_of(type)),
      inputs_(blocking.inputs),
      lanes_(blocking.gemm->lanes),
      columns_(columns) {
  const auto &h = tile_.h, &w = tile_.w;
  const size_t outputs = blocking.run_tiles * w.outputs;
  const bool by_slices = blocking.block_slices > 1;
  input_ahead_ = type != Type::f32 ? 0
                 : by_slices       ? geometry.input.image
                                   : outputs * w.stride * geometry.input.pixel;
  output_ahead_ = type != Type::f32 ? 0
                  : by_slices       ? geometry.output.image
                                    : outputs * geometry.output.pixel;
  between_row_ =
      row_floats(std::max(input_columns(blocking.run_tiles) * inputs_, outputs * columns));
  between_ = reserve<float>(scratch_bytes, h.points() * between_row_);
  if (type == Type::f32) return;
  widen_.emplace(type, Type::f32);
  narrow_.emplace(Type::f32, type);
  converted_row_ = row_floats(std::max(w.reach(outputs) * inputs_, outputs * columns));
  converted_ = reserve<float>(scratch_bytes, blocking.slices * h.reach(h.outputs) * converted_row_);
}

// The positions that the horizontal pass reads for this many tiles, padding included.
size_t TileTransforms::input_columns(size_t tiles) const {
  const TileAxis& w = tile_.w;
  return (tiles * w.outputs + w.taps - 2) * w.stride + w.phases;
}

RunInput TileTransforms::input_of(const void* input, const TileRun& run, size_t slice,
                                  std::byte* scratch) const {
  const RunInput given(geometry_, tile_, input, run,
                       geometry_.z.start(run.n) + slice * geometry_.z.dilation);
  if (!widen_ || given.is_padding()) return given;
  RunInput floats = given;
  floats.first = converted_.in(scratch) + slice * tile_.h.reach(tile_.h.outputs) * converted_row_;
  floats.row_stride = converted_row_ * kFloat, floats.column_stride = inputs_ * kFloat;
  (*widen_)({.src = given.at(given.rows.begin, given.columns.begin),
             .dst = const_cast<float*>(floats.at(given.rows.begin, given.columns.begin)),
             .count = inputs_,
             .inner = {given.columns.size(), given.column_stride, floats.column_stride},
             .outer = {given.rows.size(), given.row_stride, floats.row_stride}});
  return floats;
}

// The vertical pass goes first, over whole rows of the run, so that it reads memory in order and
// overlapping tiles share it.
float TileTransforms::transform_input(const TileRun& run, const RunInput& input, float* planes,
                                      const PlaneStrides& strides, size_t phase_stride,
                                      std::byte* scratch) const {
  const auto &h = tile_.h, &w = tile_.w;
  const size_t pixel = inputs_ * kFloat, columns = input_columns(run.tiles);
  float* const between = between_.in(scratch);
  uint32_t energy_bits = 0;  // ordered as the values are, with NaN above all
  for (size_t phase = 0; phase < h.phases; ++phase) {
    const Range live = inside(static_cast<ptrdiff_t>(phase - input.rows.begin), h.stride,
                              h.points(), input.rows.size());
    const bool flat = input.column_stride == pixel;
    const float energy =
        input.columns.empty()
            ? 0
            : h.load_input->run({
                  .src = input.at(phase, input.columns.begin),
                  .src_strides = {h.stride * input.row_stride, input.column_stride},
                  .dst = between + input.columns.begin * inputs_,
                  .dst_strides = {between_row_ * kFloat, pixel},
                  .blocks = 1,
                  .lines = flat ? 1 : input.columns.size(),
                  .channels = flat ? input.columns.size() * inputs_ : inputs_,
                  .live_points = static_cast<uint32_t>(bits(live)),
                  .ahead = input_ahead_,
              });
    energy_bits = std::max(energy_bits, std::bit_cast<uint32_t>(energy));
    for (const Range padding : {Range{0, input.columns.begin}, {input.columns.end, columns}}) {
      for (size_t i = 0; !padding.empty() && i < h.points(); ++i)
        std::memset(between + i * between_row_ + padding.begin * inputs_, 0,
                    padding.size() * pixel);
    }

    // The phases of the width are adjacent pixels, so they pass as one.
    w.transform_input->run({
        .src = between,
        .src_strides = {.point = w.stride * pixel,
                        .line = w.outputs * w.stride * pixel,
                        .block = between_row_ * kFloat,
                        .vector = lanes_ * kFloat},
        .dst = planes + phase * phase_stride,
        .dst_strides = {.point = strides.plane * kFloat,
                        .line = strides.row * kFloat,
                        .block = w.points() * strides.plane * kFloat,
                        .vector = strides.vector * kFloat},
        .blocks = h.points(),
        .lines = run.tiles,
        .channels = w.phases * inputs_,
    });
  }
  return std::bit_cast<float>(energy_bits);
}

// The vertical pass goes last, so that it writes memory in order.
void TileTransforms::transform_output(const ProductDriver::Operands& operands, const TileRun& run,
                                      const Withheld& withheld, Range channels, const float* planes,
                                      const PlaneStrides& strides, std::byte* scratch) const {
  const auto &h = tile_.h, &w = tile_.w;
  const size_t pixel = columns_ * kFloat;
  w.transform_output->run({
      .src = planes,
      .src_strides = {.point = strides.plane * kFloat,
                      .line = strides.row * kFloat,
                      .block = w.points() * strides.plane * kFloat,
                      .vector = strides.vector * kFloat},
      .dst = between_.in(scratch),
      .dst_strides = {.point = pixel,
                      .line = w.outputs * pixel,
                      .block = between_row_ * kFloat,
                      .vector = lanes_ * kFloat},
      .blocks = h.points(),
      .lines = run.tiles,
      .channels = channels.size(),
  });

  const ImageStrides &output = geometry_.output, &residual = geometry_.residual;
  const auto store = [&](Range columns, uint32_t rows) {
    const size_t x = run.x + columns.begin * w.dilation, shift = channels.begin * element_;
    const PassArgs args = {
        .src = between_.in(scratch) + columns.begin * columns_,
        .src_strides = {between_row_ * kFloat, pixel},
        .dst = output.at(advance(operands.output, shift), run.n, run.y, x),
        .dst_strides = {h.dilation * output.row, w.dilation * output.pixel},
        .blocks = 1,
        .lines = columns.size(),
        .channels = channels.size(),
        .live_points = rows,
        .epilogue = epilogue_.at(channels.begin),
        .residual = operands.residual != nullptr
                        ? residual.at(advance(operands.residual, shift), run.n, run.y, x)
                        : nullptr,
        .residual_strides = {h.dilation * residual.row, w.dilation * residual.pixel},
        .ahead = output_ahead_,
    };
    narrow_ ? store_narrowed(args, channels.begin, scratch) : void(h.store_output->run(args));
  };
  if (!withheld.any) return store({0, run.columns}, (1U << run.rows) - 1);
  for (size_t j = 0; j < run.columns; ++j) {
    uint32_t rows = 0;
    for (size_t i = 0; i < run.rows; ++i) rows |= (~withheld.rows[i] >> j & 1) << i;
    if (rows != 0) store({j, j + 1}, rows);
  }
}

// Does what the last pass would, for an output of f16.
void TileTransforms::store_narrowed(const PassArgs& wanted, size_t channel,
                                    std::byte* scratch) const {
  PassArgs pass = wanted;
  pass.dst = converted_.in(scratch),
  pass.dst_strides = {converted_row_ * kFloat, columns_ * kFloat};
  pass.live_points = ~0U, pass.epilogue = epilogue_.before_narrowing(channel),
  pass.residual = nullptr;
  tile_.h.store_output->run(pass);
  for (uint32_t left = wanted.live_points; left != 0;) {
    const size_t row = std::countr_zero(left), rows = std::countr_one(left >> row);
    (*narrow_)({.src = advance(pass.dst, row * pass.dst_strides.point),
                .dst = advance(wanted.dst, row * wanted.dst_strides.point),
                .count = wanted.channels,
                .inner = {wanted.lines, pass.dst_strides.line, wanted.dst_strides.line},
                .outer = {rows, pass.dst_strides.point, wanted.dst_strides.point},
                .epilogue = epilogue_.when_narrowing(),
                .residual = wanted.residual != nullptr
                                ? advance(wanted.residual, row * wanted.residual_strides.point)
                                : nullptr,
                .residual_inner = wanted.residual_strides.line,
                .residual_outer = wanted.residual_strides.point});
    left &= ~0U << (row + rows);
  }
}

}  // namespace tw
