#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

// Never 255, which is the canary.
Values bytes(size_t count) { return integers(count, 0, 254); }

// [a][b][element] as [b][a][element].
Values transposed(const Values& x, size_t a, size_t b, size_t element) {
  Values y;
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t index = i / element, matrix = index / (a * b);
    y.push_back(x[((matrix * a + index % a) * b + index / a % b) * element + i % element]);
  }
  return y;
}

TW_KERNEL_SUITE(Runs, RunsKernel);

TEST_P(Runs, EverySize) {
  for (size_t size = 1; size <= 20 * kernel().lanes; ++size) {
    const size_t a = pick(1, 3), b = pick(1, 3);
    const Values x = bytes(a * b * size);
    const Tensor src(TW_U8, {a, b, size}, random_gaps(2), x),
        dst(TW_U8, {b, a, size}, random_gaps(2));
    kernel().run(src.data(), dst.data(), size, {a, src.stride(0), dst.stride(1)},
                 {b, src.stride(1), dst.stride(0)});
    ASSERT_EQ(dst.values(), transposed(x, a, b, size)) << size;
  }
}

void test_zip(const InterleaveKernel& kernel, size_t count, size_t length) {
  SCOPED_TRACE(testing::Message() << count << " streams of " << length);
  const size_t repeats = pick(1, 2), element = kernel.element;
  const Values by_stream = bytes(repeats * count * length * element),
               by_item = transposed(by_stream, count, length, element);
  Tensor streams(TW_U8, {repeats, count, length, element}, random_gaps(2));
  Tensor items(TW_U8, {repeats, length, count, element},
               random_gaps(kernel.ways * element == kPiece && count >= kernel.ways ? 2 : 1));
  Tensor &src = kernel.deinterleaves ? items : streams,
         &dst = kernel.deinterleaves ? streams : items;
  src.assign(kernel.deinterleaves ? by_item : by_stream);
  Shape offsets;
  for (size_t i = 0; i < count; ++i) offsets.push_back(i * streams.stride(1));
  kernel.run({src.data(),
              dst.data(),
              offsets.data(),
              count,
              items.stride(1),
              length,
              {repeats, src.stride(0), dst.stride(0)}});
  ASSERT_EQ(dst.values(), kernel.deinterleaves ? by_stream : by_item);
}

TW_KERNEL_SUITE(Interleave, InterleaveKernel);

TEST_P(Interleave, EveryTail) {
  const size_t items = kernel().width / kernel().element, ways = kernel().ways;
  for (size_t length = items - 1; length <= 2 * items + 1; ++length)
    test_zip(kernel(), ways, length);
  for (size_t count = 3; ways * kernel().element == kPiece && count <= 2 * ways + 1; ++count) {
    test_zip(kernel(), count, pick(items, 3 * items));
  }
}

TW_KERNEL_SUITE(Shuffle, ShuffleKernel);

TEST_P(Shuffle, EveryNumberOfWindows) {
  for (size_t windows = 1; windows <= kMaxWindows; ++windows) {
    const size_t unit = pick(9, kPiece), units = pick(1, 20), span = windows * kPiece;
    PieceRecipe recipe = {};
    std::fill_n(&recipe.picks[0][0], sizeof recipe.picks, 128);
    Shape sources;
    for (size_t i = 0; i < unit; ++i) sources.push_back(pick(0, span - 1));
    for (size_t i = 0; i < span; ++i) {
      const size_t window = i / kPiece, byte = i % kPiece;
      recipe.windows[window] = window * kPiece;
      recipe.picks[window][byte] =
          byte < unit && sources[byte] / kPiece == window ? sources[byte] % kPiece : 128;
    }
    const Values x = bytes(2 * units * span);
    const Tensor src(TW_U8, {2, units, span}, random_gaps(2), x),
        dst(TW_U8, {2, units, unit}, random_gaps(1));
    kernel().run({src.data(),
                  dst.data(),
                  {units, src.stride(1), unit},
                  {2, src.stride(0), dst.stride(0)},
                  1,
                  1,
                  &recipe,
                  1,
                  windows,
                  sources.data()});
    Values expected;
    for (size_t i = 0; i < 2 * units * unit; ++i)
      expected.push_back(x[i / unit * span + sources[i % unit]]);
    ASSERT_EQ(dst.values(), expected);
  }
}

}  // namespace
}  // namespace tw::test
