#include "test/support/exact.h"
#include "test/support/run.h"

namespace tw::test {
namespace {

struct Pool {
  Pool(bool is_average, Shape kernel, Shape stride, Shape padding = {0, 0, 0, 0})
      : average(is_average) {
    std::ranges::copy(kernel, pooling.window.kernel);
    std::ranges::copy(stride, pooling.window.stride);
    std::ranges::copy(padding, pooling.window.padding);
  }
  Pool& ceil() { return pooling.ceil_mode = true, *this; }
  Pool& counting() { return count_padding = true, *this; }
  Pool& with(tw_indices kind, tw_type type = TW_S32) {
    return indices = kind, index_type = type, *this;
  }

  client::Operator create() const {
    const tw_average_pool2d_desc mean = {sizeof mean, pooling, count_padding, flags};
    const tw_max_pool2d_desc max = {sizeof max, pooling, indices, index_type, flags};
    return average ? client::create(tw_average_pool2d_create, &mean)
                   : client::create(tw_max_pool2d_create, &max);
  }
  Result operator()(const Shape& shape, const Values& x) const {
    return run(create(), Tensor(TW_F32, shape, {}, x));
  }

  bool average, count_padding = false;
  tw_pooling pooling = TW_POOLING_INIT;
  tw_indices indices = TW_NO_INDICES;
  tw_type index_type = TW_S32;
  tw_window_flags flags = 0;
};

// The windows along one axis.
struct Window {
  std::vector<std::pair<long, long>> taps;  // index in the kernel, and position in the input
  long padded_size;
};

std::vector<Window> windows(const tw_pooling& pooling, size_t axis, long length) {
  const tw_window& w = pooling.window;
  const long kernel = w.kernel[axis], stride = w.stride[axis], dilation = w.dilation[axis],
             extent = dilation * (kernel - 1) + 1;
  long before = w.padding[axis], after = w.padding[axis + 2];
  const double quotient = 1.0 * (length + before + after - extent) / stride;
  auto count =
      static_cast<long>(pooling.ceil_mode ? std::ceil(quotient) : std::floor(quotient)) + 1;
  if (pooling.ceil_mode && (count - 1) * stride >= length + before) --count;
  if (w.same_padding) {
    count = (length + stride - 1) / stride;
    const long total = std::max(0L, (count - 1) * stride + extent - length);
    before = total / 2, after = total - before;
  }
  std::vector<Window> result;
  for (long start = -before; count-- > 0; start += stride) {
    result.push_back({{}, 0});
    for (long k = 0; k < kernel; ++k) {
      if (start + k * dilation < length + after) ++result.back().padded_size;
      if (const long at = start + k * dilation; at >= 0 && at < length)
        result.back().taps.emplace_back(k, at);
    }
  }
  return result;
}

void test_pool(const Pool& pool, tw_type type, const Shape& shape) {
  using testing::PrintToString;
  const tw_window& w = pool.pooling.window;
  SCOPED_TRACE(testing::Message() << (pool.average ? "average" : "max") << ", type " << type << ", "
                                  << PrintToString(shape) << ", kernel " << PrintToString(w.kernel)
                                  << ", stride " << PrintToString(w.stride) << ", dilation "
                                  << PrintToString(w.dilation) << ", padding "
                                  << PrintToString(w.padding));
  Values x = random_values(type, product(shape)), indices;
  add_specials(type, x);
  const Tensor input(type, shape, random_gaps(3), x);
  const auto down = windows(pool.pooling, 0, shape[1]), across = windows(pool.pooling, 1, shape[2]);
  const auto blank = [](const Window& window) { return window.taps.empty(); };
  if (down.empty() || across.empty() || std::ranges::any_of(down, blank) ||
      std::ranges::any_of(across, blank)) {
    EXPECT_INVALID("", run(pool.create(), input));
    return;
  }

  const Shape output_shape = {shape[0], down.size(), across.size(), shape[3]};
  Expected expected = {type, pool.pooling.input_quantization, pool.pooling.output_quantization,
                       pool.pooling.clamp};
  for (size_t i = 0; i < product(output_shape); ++i) {
    const size_t pixel = i / shape[3], n = pixel / across.size() / down.size();
    const Window &rows = down[pixel / across.size() % down.size()],
                 &columns = across[pixel % across.size()];
    Accumulator all;
    long index = -1;
    for (const auto& [ky, y] : rows.taps) {
      for (const auto& [kx, column] : columns.taps) {
        const double value =
            expected.real(x[((n * shape[1] + y) * shape[2] + column) * shape[3] + i % shape[3]]);
        if (index < 0 || value > all.max || (std::isnan(value) && !std::isnan(all.max))) {
          index = pool.indices == TW_WINDOW_INDICES ? ky * w.kernel[1] + kx : y * shape[2] + column;
        }
        all.add(value);
      }
    }
    const double divisor = pool.count_padding ? rows.padded_size * columns.padded_size
                                              : rows.taps.size() * columns.taps.size();
    pool.average ? expected.add(all.sum / divisor, 2e-6 * all.magnitudes / divisor)
                 : expected.add(all.max);
    if (pool.indices != TW_NO_INDICES) indices.push_back(index);
  }
  const Result result = run(pool.create(), input, {.output_gaps = random_gaps(3)});
  ASSERT_EQ(result.shape, output_shape);
  ASSERT_TRUE(expected.matches(result.values));
  ASSERT_EQ(result.indices, indices);
}

// Threads cut these into bands, which start partway through the sums that windows share.
TEST(LargePool, TallAveragesHaveTheSameBitsOnAnyThreads) {
  test_pool(Pool(true, {11, 11}, {1, 1}), TW_F32, {1, 256, 24, 3});
  for (int i = 0; i < cases(20); ++i) {
    const size_t kernel = pick(10, 30), stride = pick(1, (kernel - 1) / 4);
    test_pool(Pool(true, {kernel, 1}, {stride, 1}, {pick(0, 9), 0, pick(0, 9), 0}), TW_F32,
              {1, pick(300, 900), 2, 8});
  }
}

void test_random(Shape shape, Shape largest_kernel) {
  const tw_type type = random_type();
  Pool pool(chance(0.5), {1, 1}, {1, 1});
  tw_pooling& pooling = pool.pooling;
  pooling.window.same_padding = chance(0.2);
  for (size_t axis = 0; axis < 2; ++axis) {
    const size_t kernel = pooling.window.kernel[axis] = pick(1, largest_kernel[axis]);
    pooling.window.stride[axis] = pick_from<size_t>({1, 1, 2, 3, kernel, kernel + 1});
    if (chance(0.2)) pooling.window.dilation[axis] = pick(2, 3);
    for (const size_t side : {axis, axis + 2})
      pooling.window.padding[side] = pooling.window.same_padding ? 0 : pick(0, kernel - 1);
  }
  pooling.ceil_mode = chance(0.3);
  pool.count_padding = chance(0.5);
  pooling.input_quantization = random_quantization(type);
  pooling.output_quantization =
      chance(0.5) ? pooling.input_quantization : random_quantization(type);
  if (chance(0.3))
    pooling.clamp = is_quantized(type) ? tw_clamp{-20.3F, 90} : tw_clamp{-0.125F, 1.5F};
  if (!pool.average && chance(0.3)) {
    const bool fits = type == TW_F32 || (type == TW_F16 && shape[1] * shape[2] < 2048 &&
                                         product(largest_kernel) < 2048);
    pool.with(pick_from<tw_indices>({TW_WINDOW_INDICES, TW_PLANE_INDICES}),
              pick_from<tw_type>({TW_S32, TW_S64, fits ? type : TW_S32}));
  }
  test_pool(pool, type, shape);
}

size_t random_channels(size_t most) { return chance(0.4) ? pick(1, 4) : pick(5, most); }

TEST(Pool, SmallWindows) {
  for (int i = 0; i < cases(300); ++i)
    test_random({pick(1, 2), pick(1, 7), pick(1, 20), random_channels(70)}, {4, 4});
}

TEST(Pool, FewChannels) {
  for (int i = 0; i < cases(300); ++i)
    test_random({pick(1, 2), pick(1, 9), pick(4, 70), pick_from<size_t>({1, 1, 2, 3, 7})}, {4, 4});
}

TEST(Pool, DilatedAverages) {
  Pool pool = Pool(true, {1, 3}, {1, 3}, {0, 1, 0, 1}).ceil();
  pool.pooling.window.dilation[1] = 2;
  const Values x = {0, 6, 0, 12, 0, 24, 36};
  EXPECT_EQ(pool({1, 1, 7, 1}, x).values, Values({9, 12, 24}));
  EXPECT_EQ(pool.counting()({1, 1, 7, 1}, x).values, Values({6, 12, 12}));
}

TEST(LargePool, LargeWindows) {
  for (int i = 0; i < cases(200); ++i)
    test_random({1, pick(1, 60), pick(1, 40), random_channels(35)}, {22, 22});
  for (int i = 0; i < cases(100); ++i)
    test_random({1, pick(1, 2), pick(100, 400), random_channels(20)}, {2, 300});
}

TEST(LargePool, StripsAndChunksOfChannels) {
  for (int i = 0; i < cases(20); ++i)
    test_random({1, pick(2, 5), pick(2000, 9000), pick(1, 9)}, {3, 12});
  for (int i = 0; i < cases(20); ++i)
    test_random({1, pick(10, 18), pick(20, 40), pick(300, 1100)}, {12, 3});
}

TEST(Pool, Global) {
  for (int i = 0; i < cases(40); ++i) {
    const Shape shape = {pick(1, 3), pick(1, 12), pick(1, 12), random_channels(40)};
    Pool pool(chance(0.5), {shape[1], shape[2]}, {1, 1});
    pool.pooling.global = chance(0.7);
    pool.pooling.clamp.max = 100;
    if (!pool.average && chance(0.3)) pool.with(TW_PLANE_INDICES);
    test_pool(pool, random_type(), shape);
  }
}

TEST(Pool, WorkedValues) {
  EXPECT_EQ(Pool(true, {2, 2}, {2, 2})({1, 2, 2, 2}, {0, 1, 2, 3, 4, 5, 6, 7}).values,
            Values({3, 4}));
  EXPECT_EQ(Pool(true, {2, 2}, {1, 1}, {0, 0, 1, 1})({1, 2, 2, 1}, {0, 1, 2, 3}).values,
            Values({1.5, 2, 2.5, 3}));
  const Pool max = Pool(false, {2, 2}, {2, 2}).with(TW_WINDOW_INDICES);
  const Result found = max({1, 2, 2, 2}, {8, 1, 2, 3, 4, 5, 6, 7}),
               lowest = max({1, 2, 2, 1}, Values(4, -INFINITY));
  EXPECT_EQ(found.values, Values({8, 7}));
  EXPECT_EQ(found.indices, Values({0, 3}));
  EXPECT_EQ(lowest.values, Values{-INFINITY});
  EXPECT_EQ(lowest.indices, Values{0});
  EXPECT_EQ(Pool(false, {1, 2}, {1, 2}, {0, 1, 0, 1}).ceil()({1, 1, 5, 1}, {1, 2, 3, 4, 5}).values,
            Values({1, 3, 5}));
  Pool average = Pool(true, {1, 3}, {1, 2}, {0, 1, 0, 1}).ceil();
  EXPECT_EQ(average({1, 1, 4, 1}, {2, 4, 6, 8}).values, Values({3, 6, 8}));
  EXPECT_EQ(average.counting()({1, 1, 4, 1}, {2, 4, 6, 8}).values, Values({2, 6, 4}));
}

TEST(Pool, OtherFrameworksWindows) {
  const Shape row = {1, 1, 4, 1};
  const Values x = {2, 4, 6, 8};
  Pool same(true, {1, 2}, {1, 1});
  same.pooling.window.same_padding = true;
  EXPECT_EQ(same(row, x).values, Values({3, 5, 7, 8}));
  same.flags = TW_LARGER_HALF_FIRST;
  EXPECT_EQ(same(row, x).values, Values({2, 3, 5, 7}));

  Pool wide = Pool(true, {1, 5}, {1, 2}).counting();
  EXPECT_INVALID("spans 5", wide(row, x));
  wide.flags = TW_ROUND_TOWARDS_ZERO;
  EXPECT_EQ(wide(row, x).values, Values{5});
  EXPECT_EQ(wide({1, 1, 3, 1}, {1, 2, 3}).shape, Shape({1, 1, 0, 1}));
  wide.flags |= TW_COUNT_OVERHANG;
  EXPECT_EQ(wide(row, x).values, Values{4});
}

TEST(Pool, AHugeValueStaysInItsWindows) {
  Values x(size_t{60} * 60, 1);
  x[0] = 1e30;
  const Values y = Pool(true, {16, 16}, {1, 1})({1, 60, 60, 1}, x).values;
  EXPECT_EQ(std::ranges::count(y, 1), y.size() - 1);
}

TEST(Pool, Refusals) {
  const auto plan = [](const Pool& pool, const Shape& shape = {1, 4, 4, 1}, tw_type type = TW_F32) {
    client::Plan(pool.create(), plan_desc(type, shape));
  };
  EXPECT_INVALID("stride[1] is 0", plan(Pool(true, {2, 2}, {1, 0})));
  EXPECT_INVALID("output width would be under 1", plan(Pool(false, {2, 5}, {1, 1})));
  EXPECT_INVALID("window 0 along the height lies wholly in padding",
                 plan(Pool(false, {2, 2}, {1, 1}, {2, 0, 0, 0})));
  EXPECT_INVALID("window 4 along the width", plan(Pool(true, {2, 2}, {1, 1}, {0, 0, 0, 2})));
  EXPECT_INVALID("too narrow", plan(Pool(false, {2, 2}, {2, 2}).with(TW_PLANE_INDICES, TW_F16),
                                    {1, 50, 50, 1}, TW_F16));
  EXPECT_INVALID(
      "the input has type u8",
      plan(Pool(false, {2, 2}, {2, 2}).with(TW_PLANE_INDICES, TW_F32), {1, 4, 4, 1}, TW_U8));
  EXPECT_UNSUPPORTED("a window is 300x300",
                     plan(Pool(true, {300, 300}, {1, 1}), {1, 301, 301, 1}, TW_U8));
  const Pool indexed = Pool(false, {2, 2}, {2, 2}).with(TW_PLANE_INDICES);
  const Pool wide(true, {1, 20000}, {1, 1});
  if (sizeof(size_t) == 8) {
    EXPECT_INVALID("too narrow", plan(indexed, {1, 50000, 50000, 1}));
    EXPECT_UNSUPPORTED("a window is 1x20000", plan(wide, {1, 1, 20001, 1}));
  } else {
    EXPECT_INVALID("the limit is 2^28 bytes", plan(indexed, {1, 50000, 50000, 1}));
    EXPECT_INVALID("must be 1 to 16384", plan(wide, {1, 1, 20001, 1}));
  }
  EXPECT_UNSUPPORTED("padding of the width",
                     plan(Pool(false, {1, 16000}, {1, 1}, {0, 10000, 0, 10000})));
  EXPECT_INVALID("index_type is u8",
                 plan(Pool(false, {2, 2}, {2, 2}).with(TW_PLANE_INDICES, TW_U8)));
}

}  // namespace
}  // namespace tw::test
