#include "test/support/exact.h"
#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

// Small integers for floats, so that sums are exact in any order.
Values inputs(tw_type type, size_t count) {
  Values values = is_quantized(type) ? random_values(type, count) : integers(count, -50, 50);
  add_specials(type, values);
  return values;
}

double result(const Accumulator& all, Reduction reduction) {
  return reduction == Reduction::sum ? all.sum : reduction == Reduction::min ? all.min : all.max;
}

void test_combine(const CombineKernel& kernel, size_t tap_count, size_t columns) {
  SCOPED_TRACE(testing::Message() << tap_count << " taps of " << columns << " columns");
  const tw_type from = api_type(kernel.src), to = api_type(kernel.dst);
  const bool quantizes = is_quantized(to) && kernel.reduction == Reduction::sum;
  const size_t lines = pick(1, 2);
  const Shape gaps = random_gaps(1);
  const Values x = inputs(quantizes && from == TW_F32 ? TW_S8 : from, tap_count * lines * columns),
               first = inputs(to, lines * columns);
  const Tensor src(from, {tap_count, lines, columns}, random_gaps(2), x);
  const Tensor start(to, {lines, columns}, gaps, first), dst(to, {lines, columns}, gaps);
  Shape taps;
  for (size_t t = 0; t < tap_count; ++t) taps.push_back(t * src.stride(0));
  const Finish finish = {.offset = -3,
                         .scale = 0.25F,
                         .divisor = chance(0.5) ? 1.0F : 8.0F,
                         .zero_point = 5,
                         .clamp = {to == TW_U8 ? 2.0F : -100.0F, 120}};
  const CombineArgs args = {src.data(),
                            taps.data(),
                            tap_count,
                            lines,
                            columns,
                            src.stride(1),
                            dst.data(),
                            dst.stride(0),
                            quantizes || (kernel.finishes && chance(0.5)) ? &finish : nullptr,
                            kernel.finishes && chance(0.3) ? start.data() : nullptr};
  kernel.run(args);

  Values expected;
  for (size_t i = 0; i < lines * columns; ++i) {
    Accumulator all;
    for (size_t t = 0; t < tap_count; ++t) all.add(x[t * lines * columns + i]);
    if (args.start != nullptr) all.add(first[i]);
    double y = result(all, kernel.reduction);
    if (quantizes) y = (y - 3) / 4 + 5;
    const bool scales = to == TW_F32 || (to == TW_F16 && kernel.reduction == Reduction::sum);
    if (args.finish != nullptr && scales) y /= finish.divisor != 1 ? 8 : 4;
    expected.push_back(args.finish != nullptr ? clamped(y, finish.clamp) : y);
  }
  ASSERT_TRUE(near(dst.values(), expected, quantizes ? 0.5 : 0));
}

TW_KERNEL_SUITE(Combine, CombineKernel);

TEST_P(Combine, EveryTailAndTapCount) {
  for (size_t columns = 1; columns <= kernel().width + 2; ++columns)
    test_combine(kernel(), pick(1, 9), columns);
  for (size_t taps = 1; taps <= kernel().max_taps; ++taps)
    test_combine(kernel(), taps, pick(kernel().width, 4 * kernel().width));
}

TW_KERNEL_SUITE(Window, WindowKernel);

TEST_P(Window, EveryTail) {
  const tw_type type = api_type(kernel().type);
  const bool sums = kernel().reduction == Reduction::sum;
  for (size_t columns = kernel().width; columns <= 2 * kernel().width + 1; ++columns) {
    const size_t rows = pick(2, 3), outputs = kernel().outputs + pick(0, 6),
                 width = (outputs - 1) * kernel().stride + 3;
    const Values x = inputs(type, rows * width * columns);
    const Tensor src(type, {rows, width, columns}, random_gaps(2), x),
        dst(type, {outputs, columns}, random_gaps(1));
    const size_t taps[] = {0, src.stride(0), 2 * src.stride(0)};
    const Finish finish = {.scale = sums ? 0.125F : 1,
                           .clamp = is_quantized(type) ? Clamp{2, 120} : random_clamp()};
    kernel().run({src.data(), taps, rows, outputs, columns, kernel().stride * src.stride(1),
                  dst.data(), dst.stride(0), &finish});
    Values expected;
    for (size_t i = 0; i < outputs * columns; ++i) {
      Accumulator all;
      for (size_t t = 0; t < 3 * rows; ++t)
        all.add(x[(t / 3 * width + i / columns * kernel().stride + t % 3) * columns + i % columns]);
      expected.push_back(clamped(result(all, kernel().reduction) * finish.scale, finish.clamp));
    }
    ASSERT_TRUE(near(dst.values(), expected, sums && is_quantized(type) ? 0.5 : 0)) << columns;
  }
}

void test_rows(const RowsKernel& kernel, size_t rows, size_t length, const Shape& gaps) {
  SCOPED_TRACE(testing::Message() << rows << " rows of " << length);
  const Values x = inputs(api_type(kernel.src), rows * length);
  const Tensor src(api_type(kernel.src), {rows, length}, gaps, x);
  const Tensor dst(TW_F32, {(rows + kernel.lanes - 1) / kernel.lanes * kernel.lanes});
  kernel.run({src.data(), rows, length, src.stride(0), dst.data()});
  Values expected, actual = dst.values();
  for (size_t row = 0; row < rows; ++row) {
    Accumulator all;
    for (size_t i = 0; i < length; ++i) all.add(x[row * length + i]);
    expected.push_back(result(all, kernel.reduction));
  }
  actual.resize(rows);
  ASSERT_TRUE(near(actual, expected));
}

TW_KERNEL_SUITE(Rows, RowsKernel);

TEST_P(Rows, EveryLength) {
  for (size_t length = 1; length <= 4 * kernel().lanes + 2; ++length) {
    test_rows(kernel(), pick(kernel().lanes, 3 * kernel().lanes), length, {});
    test_rows(kernel(), pick(1, kernel().lanes + 1), length, {pick(0, 2)});
  }
  for (int i = 0; i < 4; ++i)
    test_rows(kernel(), pick(1, kernel().lanes + 1), pick(70, 1300), random_gaps(1));
  test_rows(kernel(), 1, kernel().max_length, {});
}

TW_KERNEL_SUITE(Totals, TotalsKernel);

TEST_P(Totals, AddMergeAndRound) {
  const size_t count = 2 * kernel().lanes;
  Values x = integers(count, -9, 9), others = integers(count, -9, 9),
         totals = integers(count, -9, 9), expected;
  x[1] = others[2] = totals[3] = NAN;
  for (size_t i = 0; i < count; ++i) {
    Accumulator all;
    for (const double value : {x[i], others[i], totals[i]}) all.add(value);
    expected.push_back((result(all, kernel().reduction) + 3) / 4);
  }
  const Tensor values(TW_F32, {count}, {}, x);
  kernel().add(values.data(), totals.data(), count);
  kernel().merge(others.data(), totals.data(), count);
  kernel().round(totals.data(), 3, 0.25, values.data(), count);
  EXPECT_TRUE(near(values.values(), expected));
}

TW_KERNEL_SUITE(Argmax, ArgmaxKernel);

TEST_P(Argmax, EveryTailAndIndexType) {
  const tw_type type = api_type(kernel().type);
  for (size_t columns = 1; columns <= 2 * kernel().lanes + 1; ++columns) {
    const size_t lines = pick(1, 2), down = pick(1, 3), across = pick(1, 3),
                 index_kind = pick(0, is_quantized(type) ? 1 : 2);
    Values x = integers(lines * down * across * columns, 0, 5), values, indices;
    for (int i = 0; i < 6; ++i) add_specials(type, x);
    const Tensor src(type, {lines, down, across, columns}, random_gaps(3), x),
        dst(type, {lines, columns}, random_gaps(1));
    const Tensor found(index_kind == 0   ? TW_S32
                       : index_kind == 1 ? TW_S64
                                         : type,
                       {lines, columns}, random_gaps(1));
    kernel().run({src.data(),
                  {down, src.stride(1), 10},
                  {across, src.stride(2), 2},
                  lines,
                  columns,
                  src.stride(0),
                  dst.data(),
                  dst.stride(0),
                  {},
                  100,
                  1000,
                  static_cast<ArgmaxArgs::Index>(index_kind),
                  found.data(),
                  found.stride(0)});
    for (size_t i = 0; i < lines * columns; ++i) {
      const auto at = [&](size_t tap) {
        return x[(i / columns * down * across + tap) * columns + i % columns];
      };
      size_t best = 0;
      for (size_t tap = 1; tap < down * across && !std::isnan(at(best)); ++tap) {
        if (std::isnan(at(tap)) || at(tap) > at(best)) best = tap;
      }
      values.push_back(at(best));
      indices.push_back(100 + i / columns * 1000 + best / across * 10 + best % across * 2);
    }
    ASSERT_TRUE(near(dst.values(), values));
    ASSERT_EQ(found.values(), indices);
  }
}

}  // namespace
}  // namespace tw::test
