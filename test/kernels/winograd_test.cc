#include "test/support/kernel_test.h"

namespace tw::test {
namespace {

class PassTester {
 public:
  PassTester& channels(size_t count) { return channels_ = count, *this; }
  PassTester& live_points(uint32_t mask) { return live_ = mask, *this; }

  void test(const PassKernel& kernel) const {
    SCOPED_TRACE(testing::Message() << channels_ << " channels, live points " << live_);
    const bool loads = kernel.role == Role::load, stores = kernel.role == Role::store;
    const tw_type type = kernel.type == Type::f16 ? TW_F16 : TW_F32;
    const size_t blocks = pick(1, 2), lines = pick(1, 3), count = blocks * lines;
    const size_t padded = (channels_ + kernel.lanes - 1) / kernel.lanes * kernel.lanes;
    const Shape src_shape = {blocks, lines, kernel.inputs, loads ? channels_ : padded};
    const Shape dst_shape = {blocks, lines, kernel.outputs, stores ? channels_ : padded};
    Values x = gaussian(product(src_shape));
    for (size_t i = 0; loads && i < x.size(); ++i) {
      if (!is_live(i / channels_ % kernel.inputs)) x[i] = NAN;
    }
    const Tensor src(loads ? type : TW_F32, src_shape, random_gaps(3), x);
    const Tensor dst(stores ? type : TW_F32, dst_shape, random_gaps(3));
    const Tensor residual(type, dst_shape, random_gaps(3), gaussian(product(dst_shape)));
    const RandomEpilogue epilogue(padded);
    const auto strides = [&](const Tensor& t) {
      return PassStrides{t.stride(2), t.stride(1), t.stride(0), kernel.lanes * sizeof(float)};
    };
    const PassArgs args = {src.data(),
                           strides(src),
                           dst.data(),
                           strides(dst),
                           blocks,
                           lines,
                           channels_,
                           live_,
                           stores ? epilogue.args : Epilogue{},
                           stores && chance(0.5) ? residual.data() : nullptr,
                           strides(residual)};
    const float energy = kernel.run(args);

    x = src.values();
    const Values y = dst.values(), added = residual.values();
    Values expected = y, tolerances(y.size());
    double expected_energy = 0;
    for (size_t line = 0; line < count; ++line) {
      for (size_t i = 0; i < kernel.outputs; ++i) {
        for (size_t c = 0; c < channels_; ++c) {
          const size_t at = (line * kernel.outputs + i) * dst_shape[3] + c;
          double sum = 0, magnitude = 4, squares = 0;
          for (size_t k = 0; k < kernel.inputs; ++k) {
            const double value =
                loads && !is_live(k) ? 0 : x[(line * kernel.inputs + k) * src_shape[3] + c];
            sum += kernel.matrix[i * kernel.inputs + k] * value;
            magnitude += std::abs(kernel.matrix[i * kernel.inputs + k] * value);
            squares += value * value;
          }
          if (stores) {
            sum = epilogue(sum, c, args.residual != nullptr ? added[at] : 0);
            if (args.epilogue.scales != nullptr) magnitude *= 2;
          }
          expected[at] = stores && !is_live(i) ? NAN : sum;
          tolerances[at] = magnitude * (stores && type == TW_F16 ? 1e-3 : 5e-7);
          expected_energy = std::max(expected_energy, squares);
        }
      }
    }
    ASSERT_TRUE(near(y, expected, tolerances));
    if (loads) {
      ASSERT_NEAR(energy, expected_energy, 1e-6 * expected_energy);
    }
  }

 private:
  bool is_live(size_t point) const { return (live_ >> point & 1) != 0; }

  size_t channels_ = 1;
  uint32_t live_ = ~0U;
};

TW_KERNEL_SUITE(Pass, PassKernel);

TEST_P(Pass, EveryTail) {
  for (size_t channels = 1; channels <= kernel().lanes + 2; ++channels) {
    PassTester().channels(channels).live_points(chance(0.5) ? ~0U : pick(0, 1023)).test(kernel());
  }
  PassTester().channels(3 * kernel().lanes).test(kernel());
  PassTester().channels(2 * kernel().lanes).live_points(pick(0, 1023)).test(kernel());
}

const PassKernel* partner(const PassKernel& kernel, Transform transform, size_t inputs,
                          size_t outputs) {
  for (const PassKernel* k : kernel_table<PassKernel>()) {
    if (k->transform == transform && k->textbook == kernel.textbook && k->inputs == inputs &&
        k->outputs == outputs)
      return k;
  }
  return nullptr;
}

// A tap's factor in the value of a polynomial at a point. At infinity that is its last tap.
double power(double point, size_t tap, size_t taps) {
  return std::isinf(point) ? (tap + 1 == taps ? 1 : 0) : std::pow(point, tap);
}

// Output o takes tap t times input k exactly when k = o + t.
TEST(WinogradMatrices, MakeACorrelation) {
  for (const PassKernel* at : kernel_table<PassKernel>()) {
    if (at->transform != Transform::output) continue;
    const size_t points = at->inputs, outputs = at->outputs, taps = points - outputs + 1;
    const PassKernel* bt = partner(*at, Transform::input, points, points);
    const PassKernel* g = partner(*at, Transform::weights, taps, points);
    ASSERT_TRUE(bt != nullptr && (g != nullptr) == at->textbook) << at->name;
    for (size_t index = 0; index < outputs * taps * points; ++index) {
      const size_t o = index / points / taps, t = index / points % taps, k = index % points;
      double sum = 0;
      for (size_t i = 0; i < points; ++i) {
        const double weight =
            g != nullptr ? g->matrix[i * taps + t] : power(at->points[i], t, taps);
        sum += double{at->matrix[o * points + i]} * weight * bt->matrix[i * points + k];
      }
      ASSERT_NEAR(sum, k == o + t ? 1 : 0, 3e-6) << at->name;
    }
  }
}

// Matrices as the products take them: [plane][segment][vector][row][lane].
struct PlaneMatrices {
  PlaneMatrices(size_t planes, size_t segments, size_t rows, size_t columns, size_t lanes)
      : shape{planes, segments, (columns + lanes - 1) / lanes, rows, lanes},
        values(integers(product(shape), -3, 3)),
        tensor(TW_F32, shape, random_gaps(3), values) {}

  double& at(size_t plane, size_t segment, size_t row, size_t column) {
    const size_t vector = (plane * shape[1] + segment) * shape[2] + column / shape[4];
    return values[(vector * shape[3] + row) * shape[4] + column % shape[4]];
  }
  PlaneStrides strides() const {
    return {.plane = tensor.stride(0) / 4,
            .vector = tensor.stride(2) / 4,
            .segment = tensor.stride(1) / 4};
  }

  Shape shape;
  Values values;
  Tensor tensor;
};

// The points and the taps are such that every result is exact.
struct RandomEvaluation {
  RandomEvaluation(size_t columns, size_t tap_count)
      : taps(TW_F32, {tap_count, pick(1, 40), columns}, random_gaps(2)),
        results(TW_F32, {2, taps.layout().dims[1], columns}, random_gaps(1)),
        args{.taps = taps.data(),
             .tap_count = tap_count,
             .tap_stride = taps.stride(0) / 4,
             .row_stride = taps.stride(1) / 4,
             .point = pick_from<float>({0.5F, 1, 2}),
             .plus = results.data(),
             .minus = results.data() + results.stride(0) / 4,
             .rows = taps.layout().dims[1]},
        expected(2 * args.rows * columns) {
    const size_t size = args.rows * columns;
    const Values values = integers(tap_count * size, -9, 9);
    taps.assign(values);
    for (size_t i = 0; i < 2 * values.size(); ++i)
      expected[i / values.size() * size + i % size] +=
          values[i % values.size()] *
          power(i < values.size() ? args.point : -args.point, i % values.size() / size, tap_count);
  }

  Tensor taps, results;
  Evaluation args;
  Values expected;
};

void test_batch(const BatchGemmKernel& kernel, size_t rows, size_t columns) {
  const size_t lanes = kernel.lanes, segments = pick(1, 3), steps = pick(1, 3 * lanes),
               count = pick(1, 3);
  SCOPED_TRACE(testing::Message() << rows << "x" << columns << " of " << segments << "x" << steps);
  std::vector<SumBlock> blocks = {{0, segments, 0, steps}};
  if (chance(0.5)) {
    blocks.clear();
    for (size_t segment = 0; segment < segments; ++segment) {
      for (size_t step = 0; step < steps; step += 2 * lanes)
        blocks.push_back({segment, 1, step, std::min(2 * lanes, steps - step)});
    }
  }
  std::vector<Plane> planes;
  for (size_t i = 0; i < count; ++i) {
    const bool whole = chance(0.6);
    planes.push_back({.index = count - 1 - i,
                      .b_row = i * segments * steps,
                      .segments = whole ? segments : pick(1, segments),
                      .steps = whole ? steps : pick(1, steps)});
  }
  PlaneMatrices a(count, segments, rows, steps, lanes), c(count, 1, rows, columns, lanes);
  const Values b = integers(count * segments * steps * columns, -3, 3);
  const Tensor b_data(TW_F32, {count * segments * steps, columns}, random_gaps(1), b);
  const RandomEvaluation first(columns, pick(1, 4)), second(columns, pick(1, kMaxTaps));
  Evaluation list[] = {first.args, second.args};
  Evaluations pending = {list, list + 2};
  const bool accumulate = chance(0.5);
  kernel.run({.planes = planes.data(),
              .blocks = blocks.data(),
              .plane_count = count,
              .block_count = blocks.size(),
              .rows = rows,
              .columns = columns,
              .accumulate = accumulate,
              .a = a.tensor.data(),
              .a_strides = a.strides(),
              .b = b_data.data(),
              .b_row_stride = b_data.stride(0) / 4,
              .c = c.tensor.data(),
              .c_strides = c.strides(),
              .evaluations = chance(0.8) ? &pending : nullptr});
  kernel.evaluate(pending, columns);

  for (const Plane& plane : planes) {
    for (size_t i = 0; i < rows * columns; ++i) {
      double& sum = c.at(plane.index, 0, i / columns, i % columns);
      if (!accumulate) sum = 0;
      for (size_t segment = 0; segment < plane.segments; ++segment) {
        for (size_t k = 0; k < plane.steps; ++k)
          sum += a.at(plane.index, segment, i / columns, k) *
                 b[(plane.b_row + segment * steps + k) * columns + i % columns];
      }
    }
  }
  ASSERT_TRUE(near(c.tensor.values(), c.values));
  ASSERT_TRUE(near(first.results.values(), first.expected));
  ASSERT_TRUE(near(second.results.values(), second.expected));
}

TW_KERNEL_SUITE(BatchGemm, BatchGemmKernel);

TEST_P(BatchGemm, EveryTile) {
  for (size_t rows = 1; rows <= 3 * kernel().max_rows + 1; ++rows) {
    for (size_t columns = kernel().lanes; columns <= kernel().panel_columns;
         columns += kernel().lanes)
      test_batch(kernel(), rows, columns);
  }
}

void test_taps(const TapGemmKernel& kernel, size_t rows, size_t height) {
  const size_t lanes = kernel.lanes, width = kernel.points, steps = pick(1, 3 * lanes);
  SCOPED_TRACE(testing::Message() << rows << " rows of " << steps << ", height " << height);
  const auto points_of = [](size_t count) {
    return find_kernel<PassKernel>(
               [&](const PassKernel& k) { return k.inputs == count && !k.textbook; })
        ->points;
  };
  const float *down = points_of(height), *across = points_of(width);
  PlaneMatrices a(height * width, 1, rows, steps, lanes), c(height * width, 1, rows, lanes, lanes);
  const Values taps = integers(9 * steps * lanes, -3, 3);
  const Tensor tap_data(TW_F32, {9, steps, lanes}, random_gaps(2), taps);
  const GuardedBytes spare(6 * steps * lanes * sizeof(float));
  const bool accumulate = chance(0.5);
  kernel.run({.rows = rows,
              .steps = steps,
              .accumulate = accumulate,
              .height = height,
              .points = down,
              .a = a.tensor.data(),
              .a_strides = a.strides(),
              .taps = tap_data.data(),
              .tap_stride = tap_data.stride(0) / 4,
              .row_stride = tap_data.stride(1) / 4,
              .c = c.tensor.data(),
              .c_plane_stride = c.strides().plane,
              .spare = reinterpret_cast<float*>(spare.data()),
              .ahead = tap_data.data()});

  Values tolerances;
  for (size_t plane = 0; plane < height * width; ++plane) {
    for (size_t i = 0; i < rows * lanes; ++i) {
      double& sum = c.at(plane, 0, i / lanes, i % lanes);
      double magnitude = 3;
      if (!accumulate) sum = 0;
      for (size_t tap = 0; tap < 9; ++tap) {
        const double factor =
            power(down[plane / width], tap / 3, 3) * power(across[plane % width], tap % 3, 3);
        for (size_t k = 0; k < steps; ++k) {
          const double term =
              a.at(plane, 0, i / lanes, k) * factor * taps[(tap * steps + k) * lanes + i % lanes];
          sum += term, magnitude += std::abs(term);
        }
      }
      tolerances.push_back(5e-7 * magnitude);
    }
  }
  ASSERT_TRUE(near(c.tensor.values(), c.values, tolerances));
}

TW_KERNEL_SUITE(TapGemm, TapGemmKernel);

TEST_P(TapGemm, EveryTile) {
  for (size_t rows = 1; rows <= 2 * kernel().max_rows + 1; ++rows)
    test_taps(kernel(), rows, pick(4, kMaxPoints));
}

TW_KERNEL_SUITE(Scan, ScanKernel);

TEST_P(Scan, FindsOneValueInAnyChannel) {
  for (size_t channels = 1; channels <= 2 * kernel().lanes + 1; ++channels) {
    const size_t pixels = pick(1, 64);
    Values x = integers(pixels * channels, -2, 2);
    uint64_t expected = 0;
    for (size_t i = 0; i < pixels; ++i) {
      if (chance(0.5)) continue;
      x[i * channels + pick(0, channels - 1)] = pick_from<double>({2.5, -2.5, NAN, -INFINITY});
      expected |= uint64_t{1} << i;
    }
    const Tensor data(TW_F32, {pixels, channels}, random_gaps(1), x);
    EXPECT_EQ(kernel().exceeding({data.data(), data.stride(0), pixels, channels}, 2), expected);
  }
  const float tiny[] = {-0.0F, -1e-44F};
  EXPECT_EQ(kernel().exceeding({tiny, sizeof(float), 2, 1}, 0), 0b10);
}

TEST_P(Scan, ScalesEachChannel) {
  for (size_t channels = 1; channels <= 2 * kernel().lanes + 1; ++channels) {
    const size_t pixels = pick(1, 64);
    const Values x = integers(pixels * channels, -99, 99),
                 scales = integers(channels + kMaxLanes, 0, 9);
    uint64_t exceeding = 0;
    double largest = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const double magnitude = std::abs(x[i] * scales[i % channels]);
      exceeding |= static_cast<uint64_t>(magnitude > 700) << i / channels;
      largest = std::max(largest, magnitude);
    }
    const Tensor data(TW_F32, {pixels, channels}, random_gaps(1), x),
        factors(TW_F32, {scales.size()}, {}, scales);
    const ScanArgs args = {data.data(), data.stride(0), pixels, channels, factors.data()};
    EXPECT_EQ(kernel().exceeding(args, 700), exceeding);
    EXPECT_EQ(kernel().largest(args), largest);
  }
}

}  // namespace
}  // namespace tw::test
