#include <utility>

#include "test/support/exact.h"
#include "test/support/run.h"

namespace tw::test {
namespace {

using Axes = std::vector<int32_t>;

struct Reduce {
  client::Operator create() const {
    const tw_reduce_desc desc = {sizeof desc, kind,  axes.data(), axes.size(),
                                 keep_dims,   input, output,      0};
    return client::create(tw_reduce_create, &desc);
  }
  Values operator()(tw_type type, const Shape& shape, const Values& x) const {
    return run(create(), Tensor(type, shape, {}, x)).values;
  }

  tw_reduction kind;
  Axes axes;
  bool keep_dims = false;
  tw_quantization input = TW_QUANTIZATION_INIT, output = TW_QUANTIZATION_INIT;
};

void test_reduce(const Reduce& reduce, tw_type type, const Shape& shape, const Values& x, bool gaps,
                 double small_bound = 0) {
  using testing::PrintToString;
  SCOPED_TRACE(testing::Message() << "kind " << reduce.kind << ", type " << type << ", "
                                  << PrintToString(shape) << " over "
                                  << PrintToString(reduce.axes));
  std::vector<bool> reduced(shape.size());
  for (const int32_t axis : reduce.axes) reduced[(axis + shape.size()) % shape.size()] = true;
  Shape output_shape;
  double count = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (reduced[i]) count *= shape[i];
    if (!reduced[i] || reduce.keep_dims) output_shape.push_back(reduced[i] ? 1 : shape[i]);
  }
  Expected expected = {type, reduce.input, reduce.output};
  std::vector<Accumulator> results(product(output_shape));
  for (size_t index = 0; index < x.size(); ++index) {
    size_t out = 0;
    for (size_t i = shape.size(), rest = index, step = 1; i-- > 0; rest /= shape[i]) {
      if (!reduced[i]) out += rest % shape[i] * std::exchange(step, step * shape[i]);
    }
    results[out].add(expected.real(x[index]));
  }
  for (const Accumulator& all : results) {
    const double divisor = reduce.kind == TW_REDUCE_MEAN ? count : 1;
    if (reduce.kind == TW_REDUCE_MIN || reduce.kind == TW_REDUCE_MAX) {
      expected.add(reduce.kind == TW_REDUCE_MIN ? all.min : all.max);
    } else {
      expected.add(all.sum / divisor, small_bound != 0
                                          ? small_bound * std::max(10 * all.sum / divisor, 1.0)
                                          : 2e-6 * all.magnitudes / divisor);
    }
  }
  const auto some_gaps = [&](const Shape& s) {
    return gaps && !s.empty() ? random_gaps(s.size() - 1) : Shape{};
  };
  const Result result = run(reduce.create(), Tensor(type, shape, some_gaps(shape), x),
                            {.output_gaps = some_gaps(output_shape)});
  ASSERT_EQ(result.shape, output_shape);
  ASSERT_TRUE(expected.matches(result.values));
}

void test_random(const Shape& shape) {
  const tw_type type = random_type();
  Reduce reduce = {
      static_cast<tw_reduction>(pick(0, 3)), {}, chance(0.5), random_quantization(type)};
  reduce.output = chance(0.3) ? reduce.input : random_quantization(type);
  if (reduce.kind == TW_REDUCE_SUM) reduce.output.scale *= static_cast<float>(pick(1, 1000));
  const auto rank = static_cast<int32_t>(shape.size());
  for (int32_t axis = 0; axis < rank; ++axis) {
    for (size_t repeats = pick_from<size_t>({0, 0, 0, 1, 1, 2}); repeats != 0; --repeats)
      reduce.axes.push_back(chance(0.5) ? axis : axis - rank);
  }
  std::shuffle(reduce.axes.begin(), reduce.axes.end(), rng());
  Values x = random_values(type, product(shape));
  add_specials(type, x);
  test_reduce(reduce, type, shape, x, chance(0.5));
}

TEST(LargeReduce, EverySubsetOfAxes) {
  for (size_t rank = 1; rank <= 4; ++rank) {
    for (size_t variant = 0; variant < (size_t{64} << rank); ++variant) {
      const tw_type type = TW_F32 + static_cast<tw_type>(variant % 4);
      Reduce reduce = {static_cast<tw_reduction>(variant / 4 % 4),
                       {},
                       (variant & 16) != 0,
                       {1.25F, 1},
                       {0.75F, 2}};
      Shape shape;
      for (size_t axis = 0; axis < rank; ++axis) {
        shape.push_back(pick(2, 5));
        if ((variant >> (6 + axis) & 1) != 0) reduce.axes.push_back(static_cast<int32_t>(axis));
      }
      if ((variant & 32) != 0) std::ranges::reverse(reduce.axes);
      Values x = random_values(type, product(shape));
      if (type == TW_F32) std::ranges::generate(x, [] { return pick(0, (1 << 24) - 1) * 0x1p-24; });
      test_reduce(reduce, type, shape, x, false, type == TW_F32 ? 0x1p-23 : 0);
    }
  }
}

// Each small term is half the last place of the large one, and would be rounded away in a long
// chain.
TEST(LargeReduce, TermsThatRoundAway) {
  for (const size_t length : {33, 64, 65, 256, 1000, 4095, 16384, 40000}) {
    for (const size_t columns : {1, 2, 4, 17}) {
      for (const size_t large : {size_t{0}, length / 2, length - 1}) {
        Values x(length * columns, 0x1p-24);
        std::fill_n(&x[large * columns], columns, 1);
        test_reduce({pick_from({TW_REDUCE_SUM, TW_REDUCE_MEAN}), {0}}, TW_F32, {length, columns}, x,
                    chance(0.5));
      }
    }
  }
}

Shape random_shape(size_t most_elements) {
  Shape shape(pick(0, chance(0.8) ? 4 : 8));
  for (size_t& length : shape) {
    length = chance(0.4) ? pick(1, 5)
                         : static_cast<size_t>(std::pow(most_elements, pick(0, 100) / 100.0));
    most_elements = std::max<size_t>(most_elements / length, 1);
  }
  std::shuffle(shape.begin(), shape.end(), rng());
  return shape;
}

TEST(Reduce, RandomShapes) {
  for (int i = 0; i < cases(300); ++i) test_random(random_shape(3000));
}

TEST(LargeReduce, RandomShapes) {
  for (int i = 0; i < cases(400); ++i) test_random(random_shape(300'000));
}

TEST(Reduce, EmptyAxes) {
  for (int i = 0; i < cases(100); ++i) {
    Shape shape = {pick(1, 20), pick(1, 3), 0};
    std::shuffle(shape.begin(), shape.end(), rng());
    test_random(shape);
  }
}

TEST(LargeReduce, LongSumsStayAccurate) {
  const Values tenths(size_t{1} << 24, 0.1F);
  EXPECT_TRUE(near(Reduce{TW_REDUCE_MEAN, {0}}(TW_F32, {1 << 23, 2}, tenths), {0.1, 0.1}, 2e-7));
  EXPECT_TRUE(near(Reduce{TW_REDUCE_MEAN, {1}}(TW_F32, {2, 1 << 23}, tenths), {0.1, 0.1}, 2e-7));
  EXPECT_EQ((Reduce{TW_REDUCE_MEAN, {0}}(TW_U8, {1 << 24}, Values(1 << 24, 255))), Values{255});
}

TEST(Reduce, WorkedValues) {
  const Reduce mean = {TW_REDUCE_MEAN, {0}};
  EXPECT_EQ(mean(TW_S8, {5}, {1, 1, 1, 2, 2}), Values{1});
  EXPECT_EQ(mean(TW_F16, {4096}, Values(4096, 1)), Values{1});
  EXPECT_EQ(mean(TW_F32, {41, 2}, Values(82, 1)), Values({1, 1}));
}

TEST(Reduce, TheMeanOfNothingMayBeZero) {
  tw_reduce_desc desc = TW_REDUCE_DESC_INIT;
  desc.kind = TW_REDUCE_MEAN, desc.axis_count = TW_ALL_AXES,
  desc.flags = TW_MEAN_OF_NOTHING_IS_ZERO;
  EXPECT_EQ(run(client::create(tw_reduce_create, &desc), Tensor(TW_F32, {3, 0})).values, Values{0});
}

TEST(Reduce, AnyPositiveScale) {
  const Values x = {1, -1, 0, 1, -1, 0};
  EXPECT_EQ((Reduce{TW_REDUCE_SUM, {0}, false, {3e38F, 0}, {1e-44F, 7}}(TW_S8, {2, 3}, x)),
            Values({127, -128, 7}));
  EXPECT_EQ((Reduce{TW_REDUCE_MAX, {0}, false, {1e-44F, 0}, {3e38F, 7}}(TW_S8, {2, 3}, x)),
            Values({7, 7, 7}));
  EXPECT_EQ((Reduce{TW_REDUCE_MAX, {0}, false, {1e-44F, 0}, {3e38F, 7}}(TW_S8, {0, 1}, {})),
            Values({-128}));
}

TEST(Reduce, Refusals) {
  const auto plan = [](const Reduce& reduce, tw_type type = TW_U8) {
    client::Plan(reduce.create(), plan_desc(type, {2, 3}));
  };
  EXPECT_INVALID("axis 2 is out of range", plan({TW_REDUCE_SUM, {2}}));
  EXPECT_INVALID("axis -3 is out of range", plan({TW_REDUCE_SUM, {0, -3}}));
  EXPECT_INVALID("kind is 9", plan({9, {0}}));
  EXPECT_INVALID("input.type is s32", plan({TW_REDUCE_SUM, {0}}, TW_S32));
  EXPECT_INVALID("input scale is 0", plan({TW_REDUCE_SUM, {0}, false, {0, 0}}));
  EXPECT_INVALID("output scale is inf", plan({TW_REDUCE_SUM, {0}, false, {1, 0}, {INFINITY, 0}}));
  EXPECT_INVALID("input zero point is -1", plan({TW_REDUCE_SUM, {0}, false, {1, -1}}));
}

}  // namespace
}  // namespace tw::test
