// Prepares rows and multiplies them. The weights are small integers with scales that are powers of
// two.
#include <bit>

#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

size_t round_up(size_t n, size_t step) { return (n + step - 1) / step * step; }

Values powers_of_two(size_t count, size_t padded) {
  Values powers(padded);
  std::generate_n(powers.begin(), count, [] { return pick_from({0.5, 1.0, 2.0}); });
  return powers;
}

// The panels of a matrix, and the terms that pairing needs of its columns.
struct Weights {
  Weights(const PreparedKernel& kernel, size_t depth, size_t columns)
      : words(round_up(depth, kGroupWords * kernel.word_values) / kernel.word_values),
        padded(round_up(columns, kernel.lanes)),
        matrix(words * kernel.word_values * padded) {
    for (size_t k = 0; k < depth; ++k)
      std::ranges::copy(integers(columns, -3, 3), &matrix[k * padded]);
    for (size_t first = 0; first < padded; first += kernel.panel_columns) {
      for (size_t word = 0; word < words; ++word) {
        for (size_t j = first; j < std::min(first + kernel.panel_columns, padded); ++j) {
          for (size_t half = 0; half < kernel.word_values; ++half)
            panels.push_back(at(word * kernel.word_values + half, j));
        }
      }
    }
    for (size_t j = 0; j < padded; ++j) {
      double term = 0;
      for (size_t k = 0; k < words * kernel.word_values; ++k) {
        const size_t word = k / kernel.word_values % kGroupWords;
        const double sign = word == 2 && kernel.word_values == 1 ? 1 : -1;
        if (word == 0 || word == 2) term += sign * at(k, j) * at(k + kernel.word_values, j);
      }
      terms.push_back(term);
    }
  }
  double at(size_t k, size_t j) const { return matrix[k * padded + j]; }

  size_t words, padded;
  Values matrix, panels, terms;
};

void check(const PreparedKernel& kernel, size_t rows, size_t columns, size_t depth) {
  SCOPED_TRACE(testing::Message() << rows << "x" << depth << "x" << columns);
  const bool floats = kernel.word_values == 1;
  const Weights b(kernel, depth, columns);
  const size_t row_floats =
      std::max(b.words * kernel.word_values, round_up(depth, kernel.word_values * kernel.lanes));
  Values a = gaussian(rows * depth);
  if (chance(0.3)) a[pick(0, a.size() - 1)] = pick_from<float>({NAN, INFINITY, 0x1p60});
  if (chance(0.3))
    std::fill_n(&a[pick(0, rows - 1) * depth], depth, pick_from({0.0, -0.0, 0x1p-60}));
  const Values depth_scales = powers_of_two(depth, row_floats),
               scales = powers_of_two(columns, b.padded), bias(b.padded);
  const auto tensor = [](tw_type type, const Values& values) {
    return Tensor(type, {values.size()}, {}, values);
  };
  const size_t header = sizeof(RowHeader) / sizeof(float),
               stride = header + round_up(row_floats, header);
  const Tensor given(TW_F32, {rows, depth}, random_gaps(1), a), prepared(TW_F32, {rows * stride}),
      out(TW_F32, {rows, columns}, random_gaps(1));
  const Tensor panels(TW_F32, {b.words * b.padded}),
      terms = tensor(floats ? TW_F32 : TW_S32, b.terms), depth_data = tensor(TW_F32, depth_scales),
      scale_data = tensor(TW_F32, scales), bias_data = tensor(TW_F32, bias);
  floats ? void(std::ranges::copy(b.panels, panels.data<float>()))
         : void(std::ranges::copy(b.panels, panels.data<int16_t>()));

  std::vector<const float*> given_rows, prepared_rows;
  std::vector<float*> out_rows;
  for (size_t i = 0; i < rows; ++i) {
    given_rows.push_back(given.data() + i * given.stride(0) / 4);
    prepared_rows.push_back(prepared.data() + i * stride + header);
    out_rows.push_back(out.data() + i * out.stride(0) / 4);
  }
  kernel.prepare({given_rows.data(), rows, depth, b.words, depth_data.data(),
                  prepared.data<RowHeader>(), stride * sizeof(float), 4096});
  IgemmArgs args = {};
  args.rows = rows, args.columns = columns, args.taps = 1, args.depth = b.words;
  args.a = prepared_rows.data(), args.b = {panels.data(), b.words, 0}, args.out = out_rows.data();
  args.epilogue.bias = bias_data.data();
  args.prepared = {terms.data<uint32_t>(), scale_data.data(), scale_data.data(), depth_data.data()};
  kernel.run(args);

  Values expected, bounds;
  for (size_t i = 0; i < rows * columns; ++i) {
    double sum = 0, squares = 0, weights = 0;
    for (size_t k = 0; k < depth; ++k) {
      const double x = a[i / columns * depth + k] * depth_scales[k];
      sum += x * b.at(k, i % columns), squares += x * x, weights += std::abs(b.at(k, i % columns));
    }
    expected.push_back(sum * scales[i % columns]);
    // In int16, each value of a row is off by at most half a step.
    bounds.push_back(std::sqrt(squares) *
                     (4e-6 * std::sqrt(depth) +
                      (floats ? 0 : weights * scales[i % columns] / 2 / kInt16Largest)));
  }
  ASSERT_TRUE(near(out.values(), expected, bounds));
}

TW_KERNEL_SUITE(Prepared, PreparedKernel);

TEST_P(Prepared, EveryTileAndTail) {
  for (size_t rows = 1; rows <= kernel().max_rows; ++rows) {
    for (size_t columns = 1; columns <= 2 * kernel().panel_columns + 1; ++columns)
      check(kernel(), rows, columns, pick(1, 40));
  }
}

TEST_P(Prepared, EveryDepth) {
  for (size_t depth = 1; depth <= 13 * kernel().lanes; ++depth)
    check(kernel(), pick(1, kernel().max_rows), pick(1, kernel().panel_columns), depth);
}

}  // namespace
}  // namespace tw::test
