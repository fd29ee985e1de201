// Values are small integers, so every order of summation gives the exact result.
#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

size_t round_up(size_t n, size_t step) { return (n + step - 1) / step * step; }

Values pack(const Values& matrix, size_t rows, size_t columns, size_t panel, size_t step) {
  Values packed;
  for (size_t first = 0; first < columns; first += panel) {
    for (size_t row = 0; row < rows; ++row) {
      for (size_t j = first; j < std::min(first + panel, round_up(columns, step)); ++j) {
        packed.push_back(j < columns ? matrix[row * columns + j] : 0);
      }
    }
  }
  return packed;
}

class IgemmTester {
 public:
  IgemmTester& rows(size_t count) { return rows_ = count, *this; }
  IgemmTester& columns(size_t count) { return columns_ = count, *this; }
  IgemmTester& taps(size_t count) { return taps_ = count, *this; }
  IgemmTester& depth(size_t count) { return depth_ = count, *this; }
  IgemmTester& with_nan() { return nan_ = true, *this; }
  IgemmTester& unpacked() { return unpacked_ = true, *this; }

  void test(const IgemmKernel& kernel) const {
    SCOPED_TRACE(testing::Message()
                 << rows_ << "x" << columns_ << ", " << taps_ << " taps of " << depth_);
    const size_t first_row = pick(0, 2), panel_rows = first_row + taps_ * depth_ + pick(0, 1);
    const size_t padded = round_up(columns_, kernel.lanes);
    Values a = integers(taps_ * rows_ * depth_, -3, 3);
    if (nan_) a[pick(0, a.size() - 1)] = NAN;
    const Values b = integers(panel_rows * columns_, -3, 3),
                 start = integers(rows_ * padded, -9, 9);
    const RandomEpilogue epilogue(padded);
    const Values residual = integers(rows_ * columns_, -9, 9);
    const Values packed =
        unpacked_ ? b : pack(b, panel_rows, columns_, kernel.panel_columns, kernel.column_step);
    const Tensor a_data(TW_F32, {taps_, rows_, depth_}, random_gaps(2), a),
        b_data(api_type(kernel.weights), {packed.size()}, {}, packed);
    const Tensor start_data(TW_F32, {rows_, padded}, {}, start);
    const Tensor residual_data(TW_F32, {rows_, columns_}, random_gaps(1), residual);
    const Tensor out(TW_F32, {rows_, columns_}, random_gaps(1));

    std::vector<const float*> a_rows(taps_ * kMaxTileRows), residual_rows;
    std::vector<float*> out_rows;
    for (size_t i = 0; i < rows_; ++i) {
      for (size_t tap = 0; tap < taps_; ++tap) {
        a_rows[tap * kMaxTileRows + i] =
            a_data.data() + (tap * a_data.stride(0) + i * a_data.stride(1)) / 4;
      }
      residual_rows.push_back(residual_data.data() + i * residual_data.stride(0) / 4);
      out_rows.push_back(out.data() + i * out.stride(0) / 4);
    }
    const IgemmArgs args = {rows_,
                            columns_,
                            taps_,
                            depth_,
                            a_rows.data(),
                            {b_data.data(), unpacked_ ? columns_ : panel_rows, first_row},
                            chance(0.5) ? start_data.data() : nullptr,
                            padded,
                            chance(0.5) ? residual_rows.data() : nullptr,
                            out_rows.data(),
                            epilogue.args,
                            {4096, 16, a_data.data(), 64},
                            {},
                            {}};
    kernel.run(args);

    Values expected;
    for (size_t i = 0; i < rows_; ++i) {
      for (size_t j = 0; j < columns_; ++j) {
        double sum = args.start != nullptr ? start[i * padded + j] : 0;
        for (size_t k = 0; k < taps_ * depth_; ++k) {
          sum +=
              a[(k / depth_ * rows_ + i) * depth_ + k % depth_] * b[(first_row + k) * columns_ + j];
        }
        expected.push_back(
            epilogue(sum, j, args.residual != nullptr ? residual[i * columns_ + j] : 0));
      }
    }
    ASSERT_TRUE(near(out.values(), expected));
  }

 private:
  size_t rows_ = 1, columns_ = 1, taps_ = 1, depth_ = 1;
  bool nan_ = false, unpacked_ = false;
};

TW_KERNEL_SUITE(Igemm, IgemmKernel);

TEST_P(Igemm, EveryTileAndTail) {
  for (size_t rows = 1; rows <= kernel().max_rows; ++rows) {
    for (size_t columns = 1; columns <= std::max(kernel().panel_columns, size_t{8}) + 1;
         ++columns) {
      IgemmTester().rows(rows).columns(columns).taps(pick(1, 3)).depth(pick(1, 5)).test(kernel());
    }
  }
}

TEST_P(Igemm, EveryDepthAcrossPanels) {
  for (size_t depth = 1; depth <= 2 * kernel().lanes + 1; ++depth) {
    IgemmTester()
        .rows(pick(1, kernel().max_rows))
        .columns(pick(2, 5) * kernel().panel_columns + depth)
        .taps(2)
        .depth(depth)
        .test(kernel());
  }
}

TEST_P(Igemm, RepeatedTilesMoveEveryOperand) {
  const size_t tiles = 3, depth = 5, columns = kernel().panel_columns + 3,
               padded = round_up(columns, kernel().lanes);
  const Values a = integers(tiles * depth, -3, 3), bias = integers(tiles * padded, -9, 9);
  Values b, expected = integers(tiles * columns, -9, 9);
  const Tensor residual(TW_F32, {tiles, columns}, {3}, expected),
      out(TW_F32, {tiles, columns}, {1});
  for (size_t tile = 0; tile < tiles; ++tile) {
    const Values matrix = integers(depth * columns, -3, 3);
    for (const double value :
         pack(matrix, depth, columns, kernel().panel_columns, kernel().column_step))
      b.push_back(value);
    for (size_t j = 0; j < columns; ++j) {
      expected[tile * columns + j] += bias[tile * padded + j];
      for (size_t k = 0; k < depth; ++k)
        expected[tile * columns + j] += a[tile * depth + k] * matrix[k * columns + j];
    }
  }
  const Tensor a_data(TW_F32, {a.size()}, {}, a),
      b_data(api_type(kernel().weights), {b.size()}, {}, b),
      bias_data(TW_F32, {bias.size()}, {}, bias);
  const float *a_rows[kMaxTileRows] = {a_data.data()}, *residual_row = residual.data();
  float* out_row = out.data();
  kernel().run({1,
                columns,
                1,
                depth,
                a_rows,
                {b_data.data(), depth, 0},
                nullptr,
                0,
                &residual_row,
                &out_row,
                {.bias = bias_data.data()},
                {},
                {tiles, depth, b.size() / tiles, padded, columns + 3, columns + 1},
                {}});
  EXPECT_EQ(out.values(), expected);
}

TEST_P(Igemm, FewRowsAcrossManyPanels) {
  for (size_t i = 0; i < 20; ++i) {
    IgemmTester()
        .rows(1 + i % 2)
        .columns(i / 2 * kernel().panel_columns + pick(1, 9))
        .taps(2)
        .depth(pick(1, 9))
        .test(kernel());
  }
}

TEST_P(Igemm, NoTapsLeavesTheBias) { IgemmTester().rows(2).columns(5).taps(0).test(kernel()); }

TEST_P(Igemm, NanPassesTheClamp) {
  for (int i = 0; i < 12; ++i) IgemmTester().rows(2).columns(21).depth(4).with_nan().test(kernel());
}

TW_KERNEL_SUITE(Axpy, AxpyKernel);

TEST_P(Axpy, EveryTileAndTail) {
  for (size_t rows = 1; rows <= kernel().max_rows; ++rows) {
    for (size_t columns = 1; columns <= 2 * kernel().lanes + 1; ++columns)
      IgemmTester().rows(rows).columns(columns).depth(pick(1, 9)).unpacked().test(kernel());
  }
  IgemmTester().rows(2).columns(2100).depth(5).with_nan().unpacked().test(kernel());
}

}  // namespace
}  // namespace tw::test
