// Times every row of the kernel table that this CPU runs, on data that fits in its caches.
#include <benchmark/benchmark.h>

#include <cstring>

#include "client/client.h"
#include "src/dispatch/machine.h"
#include "src/operators/conversion.h"
#include "src/operators/resize/step_table.h"

namespace tw::bench {
namespace {

// Four arrays of small numbers, each large enough for any kernel below and in cache sets of its
// own.
float* array(size_t index) {
  constexpr size_t kFloats = (size_t{1} << 18) + 272;
  static const client::Bytes memory(4 * kFloats * sizeof(float));
  float* first = memory.data<float>() + index * kFloats;
  std::memset(first, 0x3c, kFloats * sizeof(float));
  return first;
}

template <class Call>
void time(benchmark::State& state, double flops, size_t bytes, Call call) {
  for ([[maybe_unused]] auto iteration : state) call();
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(bytes));
  if (flops != 0) state.counters["FLOP/s"] = {flops, benchmark::Counter::kIsIterationInvariantRate};
}

void measure(benchmark::State& state, const IgemmKernel& kernel) {
  const size_t rows = kernel.max_rows, columns = std::max<size_t>(kernel.panel_columns, 3),
               depth = 256;
  const float* a[kMaxTileRows] = {array(0)};
  float* out[kMaxTileRows] = {array(1)};
  for (size_t i = 1; i < rows; ++i) a[i] = a[i - 1] + depth, out[i] = out[i - 1] + columns;
  const IgemmArgs args = {rows,
                          columns,
                          1,
                          depth,
                          a,
                          {array(2), depth, 0},
                          nullptr,
                          0,
                          nullptr,
                          out,
                          {.bias = array(3), .clamp = {0, 6}},
                          {0, 0, a[0], 0},
                          {},
                          {}};
  time(state, 2.0 * rows * columns * depth, 4 * (rows * (depth + columns) + depth * columns),
       [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const PreparedKernel& kernel) {
  const size_t rows = kernel.max_rows, columns = 4 * kernel.panel_columns, words = 40 * kGroupWords;
  const size_t depth = words * kernel.word_values,
               stride = sizeof(RowHeader) / sizeof(float) + depth;
  const float *given[kMaxTileRows], *a[kMaxTileRows];
  float* out[kMaxTileRows];
  for (size_t i = 0; i < rows; ++i)
    given[i] = array(3) + i * depth, a[i] = array(0) + (i + 1) * stride - depth,
    out[i] = array(1) + i * columns;
  const PrepareArgs preparing = {given,
                                 rows,
                                 depth,
                                 words,
                                 array(3),
                                 reinterpret_cast<RowHeader*>(array(0)),
                                 stride * sizeof(float)};
  const IgemmArgs args = {rows,
                          columns,
                          1,
                          words,
                          a,
                          {array(2), words, 0},
                          nullptr,
                          0,
                          nullptr,
                          out,
                          {.bias = array(3)},
                          {0, 0, a[0], 0},
                          {},
                          {reinterpret_cast<uint32_t*>(array(3)), array(3), array(3), array(3)}};
  time(state, 2.0 * rows * columns * depth, 4 * (rows * (depth + columns) + depth * columns),
       [&] { kernel.prepare(preparing), kernel.run(args); });
}

void measure(benchmark::State& state, const BatchGemmKernel& kernel) {
  const size_t rows = 3 * kernel.max_rows, columns = kernel.panel_columns, steps = 64;
  const Plane plane = {.index = 0, .b_row = 0, .segments = 1, .steps = steps};
  const SumBlock block = {.first_segment = 0, .segments = 1, .first_step = 0, .steps = steps};
  const PlaneStrides strides = {.plane = 0, .vector = rows * kernel.lanes};
  const BatchGemmArgs args = {&plane,   &block,  1,        1,       rows,     columns, false,
                              array(0), strides, array(1), columns, array(2), strides};
  time(state, 2.0 * rows * columns * steps, 4 * (rows * (steps + columns) + steps * columns),
       [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const TapGemmKernel& kernel) {
  const size_t rows = kernel.max_rows, lanes = kernel.lanes, steps = 64;
  const float points[] = {0, 1, -1, 2, -2, kInfinity};
  const size_t planes = std::size(points) * kernel.points;
  const TapGemmArgs args = {rows,
                            steps,
                            false,
                            std::size(points),
                            points,
                            array(0),
                            {rows * steps + lanes, rows * lanes},
                            array(1),
                            (steps + 1) * lanes,
                            lanes,
                            array(2),
                            rows * lanes,
                            array(3),
                            array(1)};
  time(state, 2.0 * planes * rows * lanes * steps, 4 * steps * (planes * rows + 9 * lanes),
       [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const IntegerGemmKernel& kernel) {
  const size_t rows = 3 * kernel.max_rows, columns = 64, steps = 64;
  IntegerGemmArgs args = {rows,     columns, steps,     array(0), 8 * steps,
                          array(1), 0,       steps + 1, array(2), 4 * columns};
  args.row_terms = reinterpret_cast<int32_t*>(array(3));
  time(state, 2.0 * rows * columns * steps * kernel.step_values, 4 * rows * (steps + columns),
       [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const ByteKernel& kernel) {
  const size_t count = 4096;
  const auto bytes = [](size_t index) { return reinterpret_cast<uint8_t*>(array(index)); };
  const ByteLines args = {1, count, bytes(0), bytes(1), 0, 0, bytes(2), 0};
  const ByteFunction sum = {false, {0, 3, 0.5F}, {0, 100, 0.25F}, {-128, 127}, 128};
  time(state, 0, 5 * count,
       [&, table = bytes(3)] { kernel.look_up(args, table), kernel.combine(args, sum); });
}

void measure(benchmark::State& state, const IntegerInputKernel& kernel) {
  const size_t channels = 96;
  time(state, 0, channels * 36 * 3,
       [&, src = array(0), dst = reinterpret_cast<int16_t*>(array(1))] {
         kernel.run(src, 6 * channels, channels, channels, dst, 2 * channels);
       });
}

void measure(benchmark::State& state, const IntegerOutputKernel& kernel) {
  const size_t channels = 48;
  time(state, 0, channels * 4 * (36 + 16),
       [&, src = reinterpret_cast<int32_t*>(array(0)), dst = reinterpret_cast<int32_t*>(array(1))] {
         kernel.run(src, 4 * channels, channels, dst, 4 * channels, false);
       });
}

void measure(benchmark::State& state, const WidenKernel& kernel) {
  const WidenArgs args = {array(0), array(1), 2048};
  time(state, 0, args.count * (size_of(kernel.src) + size_of(kernel.dst)),
       [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const NarrowKernel& kernel) {
  const NarrowArgs args = {
      .src = array(0),
      .dst = array(1),
      .count = 64,
      .inner = {32, 256, 128},
      .epilogue = {.scales = kernel.quantizes ? array(3) : nullptr, .clamp = {0, 100}},
      .integer_bias = reinterpret_cast<int32_t*>(array(2))};
  time(state, 0, args.count * args.inner.length * (kernel.quantizes ? 5 : 6),
       [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const ElementwiseKernel& kernel) {
  const ElementwiseArgs args = {.lines = 1,
                                .count = 1024,
                                .inputs = {{array(0)}, {array(1)}, {array(2)}},
                                .out = array(3),
                                .out_stride = 0,
                                .alpha = 0.25F,
                                .beta = 1};
  time(state, 0, args.count * (kernel.arity * size_of(kernel.src) + size_of(kernel.dst)),
       [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const PassKernel& kernel) {
  const size_t lines = 6, channels = 64;
  const PassStrides strides = {(lines * channels + 16) * 4, channels * 4, 0, kernel.lanes * 4};
  const PassArgs args = {array(0), strides, array(1), strides, 1, lines, channels};
  time(state, kernel.operations * lines * channels,
       4 * lines * channels * (kernel.inputs + kernel.outputs), [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const ScanKernel& kernel) {
  const size_t pixels = 64, channels = 64;
  time(state, 0, 4 * pixels * channels, [&, x = array(0)] {
    kernel.exceeding({x, 4 * channels, pixels, channels}, 1);
  });
}

constexpr size_t kChannels = 96, kPixel = kChannels * sizeof(float);

std::vector<ChannelVector> channel_vectors(size_t lanes) {
  std::vector<ChannelVector> vectors;
  for (size_t c = 0; c < kChannels; c += lanes) vectors.push_back({c, lanes, c, {}});
  return vectors;
}

Epilogue depthwise_epilogue(Type type) {
  return {.scales = is_quantized(type) ? array(1) : nullptr, .bias = array(3), .clamp = {0, 6}};
}

void measure(benchmark::State& state, const DepthwiseKernel& kernel) {
  const size_t outputs = kernel.max_outputs, columns = (outputs - 1) * kernel.stride + kernel.taps;
  const float* x = array(0);
  DepthwiseRow rows[3] = {};
  for (size_t i = 0; i < 3 * columns; ++i)
    rows[i / columns].columns[i % columns] = x + i * kChannels;
  const std::vector<ChannelVector> vectors = channel_vectors(kernel.lanes);
  const DepthwiseArgs args = {outputs,
                              1,
                              0,
                              rows,
                              3,
                              vectors.data(),
                              vectors.size(),
                              kernel.lanes,
                              kernel.lanes,
                              array(1),
                              3 * kernel.taps,
                              nullptr,
                              0,
                              array(2),
                              kPixel,
                              depthwise_epilogue(kernel.type)};
  time(state, 6.0 * kernel.taps * outputs * kChannels, kPixel * (3 * columns + outputs),
       [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const SlideKernel& kernel) {
  const size_t outputs = 28, columns = (outputs - 1) * kernel.stride + 3;
  const float* x = array(0);
  const std::vector<ChannelVector> vectors = channel_vectors(kernel.lanes);
  SlideArgs args = {outputs,
                    2,
                    {},
                    0,
                    columns,
                    {x, x, x, x},
                    vectors.data(),
                    vectors.size(),
                    array(1),
                    nullptr,
                    0,
                    0,
                    array(2),
                    kPixel,
                    outputs * kPixel,
                    depthwise_epilogue(kernel.type)};
  for (size_t i = 0; i < 5; ++i) args.rows[i] = {x + i * columns * kChannels, kPixel};
  time(state, 36.0 * outputs * kChannels, kPixel * ((3 + kernel.stride) * columns + 2 * outputs),
       [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const CombineKernel& kernel) {
  const size_t row_bytes = 1024, columns = row_bytes / size_of(kernel.src);
  std::vector<size_t> taps;
  for (size_t t = 0; t < kernel.max_taps; ++t) taps.push_back(t * (row_bytes + 64));
  const Finish finish = {.scale = 0.1F, .clamp = {0, 127}};
  const CombineArgs args = {array(0), taps.data(), taps.size(),
                            1,        columns,     0,
                            array(1), 0,           kernel.dst != Type::f32 ? &finish : nullptr};
  time(state, 1.0 * taps.size() * columns, taps.size() * row_bytes, [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const WindowKernel& kernel) {
  const size_t outputs = 16, pixel = kChannels * size_of(kernel.type),
               row = (outputs * kernel.stride + 2) * pixel;
  const size_t taps[] = {0, row, 2 * row};
  const Finish finish = {.scale = 0.1F, .clamp = {0, 127}};
  const CombineArgs args = {array(0), taps,  3,      outputs, kChannels, kernel.stride * pixel,
                            array(1), pixel, &finish};
  time(state, 9.0 * outputs * kChannels, 3 * row + outputs * pixel, [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const RowsKernel& kernel) {
  const RowsArgs args = {array(0), 64, 100, 100 * size_of(kernel.src), array(1)};
  time(state, 1.0 * args.rows * args.length, args.rows * args.stride, [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const TotalsKernel& kernel) {
  std::vector<double> totals(1024);
  time(state, totals.size(), 20 * totals.size(),
       [&, values = array(0)] { kernel.add(values, totals.data(), totals.size()); });
}

void measure(benchmark::State& state, const ArgmaxKernel& kernel) {
  const size_t lines = 8, pixel = kChannels * size_of(kernel.type);
  const ArgmaxArgs args = {array(0),
                           {2, 2 * lines * pixel, 2},
                           {2, pixel, 1},
                           lines,
                           kChannels,
                           2 * pixel,
                           array(1),
                           pixel,
                           {.clamp = {0, 127}},
                           0,
                           0,
                           ArgmaxArgs::Index::s32,
                           array(2),
                           kPixel};
  time(state, 4.0 * lines * kChannels, lines * (5 * pixel + kPixel), [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const RunsKernel& kernel) {
  time(state, 0, size_t{2} * 96 * 64, [&, src = array(0), dst = array(1)] {
    kernel.run(src, dst, 96, {32, 192, 96}, {2, 96, size_t{96} * 32});
  });
}

void measure(benchmark::State& state, const InterleaveKernel& kernel) {
  constexpr size_t kStream = 576;
  std::vector<size_t> offsets;
  for (size_t i = 0; i < kernel.ways; ++i) offsets.push_back(i * kStream);
  const InterleaveArgs args = {array(0),
                               array(1),
                               offsets.data(),
                               kernel.ways,
                               kernel.ways * kernel.element,
                               kStream / kernel.element,
                               {}};
  time(state, 0, 2 * kernel.ways * kStream, [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const ShuffleKernel& kernel) {
  const PieceRecipe recipe = {0, {0, kPiece, 2 * kPiece}, {}};
  const ShuffleArgs args = {array(0), array(1), {256, 3 * kPiece, kPiece}, {}, 1, 0, &recipe, 1,
                            3,        nullptr};
  time(state, 0, 2 * kPiece * args.units.length, [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const FlatPoolKernel& kernel) {
  constexpr size_t kInputs = 513, kOutputs = 256, kRow = 4 * kInputs;
  int32_t picks[kMaxLanes] = {};
  for (size_t i = 0; i < kernel.lanes / 2; ++i) picks[i] = static_cast<int32_t>(2 * i);
  const FlatPoolArgs args = {
      array(0),      3,     kRow,         kInputs,          array(1), 0,        3,
      sizeof(float), picks, kernel.lanes, kernel.lanes / 2, array(2), kNoClamp, array(3),
      kOutputs};
  time(state, 9.0 * kOutputs, (3 * kInputs + kOutputs) * size_of(kernel.type),
       [&] { kernel.run(args); });
}

// The sources of a row that is doubled, as multiples of a stride.
std::vector<size_t> doubling(size_t outputs, size_t stride) {
  std::vector<size_t> sources(outputs);
  for (size_t i = 0; i < outputs; ++i) sources[i] = i / 2 * stride;
  return sources;
}

void measure(benchmark::State& state, const PixelsKernel& kernel) {
  const std::vector<size_t> sources = doubling(32, kPixel);
  const PixelsArgs args = {array(0), sources.data(), sources.size(), kPixel, array(1), kPixel};
  time(state, 0, 2 * sources.size() * kPixel, [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const PickKernel& kernel) {
  constexpr size_t kOutputs = 512;
  const StepTable table(
      {kernel.width / kernel.unit, 3, kernel.unit, kernel.unit, kOutputs / 2, kOutputs, kOutputs},
      doubling(kOutputs, 1), false);
  const PickSteps steps = table.steps(table.strip(0));
  const size_t bytes = kOutputs * 3 * kernel.unit;
  time(state, 0, 2 * bytes,
       [&, src = array(0), dst = array(1)] { kernel.run(src, steps, dst, bytes); });
}

void measure(benchmark::State& state, const BilinearKernel& kernel) {
  const size_t pixels = 16, pixel = kChannels * size_of(kernel.type);
  const std::vector<size_t> sources = doubling(pixels, pixel);
  const AcrossArgs across = {array(0),  sources.data(), array(1), pixels,
                             kChannels, pixel,          array(2)};
  const DownArgs down = {across.line, across.line, 0.25F, 1, pixels * kChannels, array(3), 0};
  time(state, 6.0 * pixels * kChannels, 2 * pixels * pixel,
       [&] { kernel.across(across), kernel.down(down); });
}

constexpr size_t kNormLines = 16, kNormLength = 192;

Lines norm_lines(Type type) {
  const size_t element = size_of(type), line = kNormLength * element;
  return {array(0), array(1), {kNormLines, line, line}, {kNormLength, element, element}};
}

void measure(benchmark::State& state, const SoftmaxKernel& kernel) {
  const Lines lines = norm_lines(kernel.type);
  time(state, 0, 2 * kNormLines * lines.lines.src, [&] { kernel.along(lines); });
}

void measure(benchmark::State& state, const LayerNormKernel& kernel) {
  const LayerNormArgs args = {norm_lines(kernel.type), array(2), array(3), 1e-5F, false};
  time(state, 0, 2 * kNormLines * args.lines.lines.src, [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const MomentsKernel& kernel) {
  const size_t element = size_of(kernel.type), columns = 56;
  const MomentsArgs args = {array(0), kChannels, element, columns, kChannels * element,
                            array(1), kPixel};
  time(state, 0, columns * args.element_stride, [&] { kernel.across(args); });
}

void measure(benchmark::State& state, const MergeMomentsKernel& kernel) {
  std::vector<double> sums(kChannels), squares(kChannels);
  const MergeMomentsArgs args = {array(0), array(1),    kPixel,        kChannels,
                                 56,       sums.data(), squares.data()};
  time(state, 0, kMomentCount * kPixel, [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const RunningSoftmaxKernel& kernel) {
  constexpr size_t kKeys = 256;
  SoftmaxRow rows[kMaxSoftmaxRows];
  for (SoftmaxRow& row : rows) row.live = kKeys;
  const RunningSoftmaxArgs args = {rows, kMaxSoftmaxRows, kKeys, array(0), kKeys, array(1), 64,
                                   1,    MaskUse::add,    0};
  time(state, 0, 8 * kMaxSoftmaxRows * kKeys, [&] { kernel.run(args); });
}

void measure(benchmark::State& state, const DynamicKernel& kernel) {
  constexpr size_t kCount = 4096;
  float *const x = array(0), *const out = array(1);
  Clamp range = {0, 0};
  time(state, 0, 9 * kCount, [&] {
    kernel.extend_range(x, kCount, range), kernel.quantize(x, out, kCount, 0.01F, 3, Type::u8);
  });
}

void measure(benchmark::State& state, const LimitKernel& kernel) {
  time(state, 2000.0 * kernel.round_multiply_adds, 0, [&] { kernel.multiply_add(1, 1000); });
}

}  // namespace
}  // namespace tw::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  if (tw_isa() == nullptr) return std::fprintf(stderr, "%s\n", tw_last_error()), 1;
  tw::for_each_kernel([](const auto& kernel) {
    if (!tw::machine().runs(kernel.isa)) return;
    benchmark::RegisterBenchmark(
        kernel.name, [&](benchmark::State& state) { tw::bench::measure(state, kernel); });
  });
  benchmark::RunSpecifiedBenchmarks();
}
