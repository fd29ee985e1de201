#include <array>
#include <cmath>
#include <numeric>

#include "test/support/run.h"

namespace tw::test {
namespace {

tw_type random_width() { return pick_from<tw_type>({TW_U8, TW_F16, TW_F32, TW_S64}); }

// Never zero, which is padding.
Values labels(tw_type type, size_t count) { return integers(count, 1, type == TW_U8 ? 254 : 2000); }

Values counting(size_t count, double first = 0) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

Result run_with_gaps(const client::Operator& op, tw_type type, const Shape& shape,
                     const Values& x) {
  const size_t outer = shape.empty() ? 0 : shape.size() - 1;
  return run(op, Tensor(type, shape, random_gaps(outer), x), {.output_gaps = random_gaps(outer)});
}

client::Operator transpose(const std::vector<int32_t>& axes) {
  const tw_transpose_desc desc = {sizeof desc, axes.data(), axes.size()};
  return client::create(tw_transpose_create, &desc);
}

Result transposed(const Shape& shape, const Values& x, const std::vector<int32_t>& axes) {
  Result result;
  for (const int32_t axis : axes) result.shape.push_back(shape[axis]);
  for (size_t index = 0; index < x.size(); ++index) {
    size_t at = 0;
    for (size_t i = axes.size(), rest = index; i-- > 0; rest /= result.shape[i]) {
      at += rest % result.shape[i] *
            std::accumulate(shape.begin() + axes[i] + 1, shape.end(), size_t{1}, std::multiplies());
    }
    result.values.push_back(x[at]);
  }
  return result;
}

void test_transposes(int count, size_t most_elements) {
  for (int i = 0; i < cases(count); ++i) {
    Shape shape(chance(0.8) ? pick(2, 4) : pick(0, 8));
    size_t room = most_elements;
    for (size_t& length : shape) {
      length =
          chance(0.4) ? pick(1, 5) : static_cast<size_t>(std::pow(room, pick(30, 100) / 100.0));
      room = std::max<size_t>(room / length, 1);
    }
    std::vector<int32_t> axes(shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::shuffle(axes.begin(), axes.end(), rng());
    std::shuffle(shape.begin(), shape.end(), rng());
    const tw_type type = random_width();
    const Values x = labels(type, product(shape));
    const Result result = run_with_gaps(transpose(axes), type, shape, x),
                 expected = transposed(shape, x, axes);
    ASSERT_EQ(result.shape, expected.shape);
    ASSERT_TRUE(near(result.values, expected.values))
        << testing::PrintToString(shape) << " by " << testing::PrintToString(axes) << ", type "
        << type;
  }
}

TEST(Transpose, Random) { test_transposes(200, 3000); }
TEST(LargeTranspose, Random) { test_transposes(400, 150'000); }

TEST(Transpose, WorkedValues) {
  EXPECT_EQ(run_with_gaps(transpose({2, -1, 0, 1}), TW_F32, {2, 1, 3, 1}, counting(6)).values,
            Values({0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(run_with_gaps(transpose({1, 0}), TW_U8, {0, 3}, {}).shape, Shape({3, 0}));
}

void test_blocks(size_t block, size_t height, size_t width, size_t channels) {
  tw_depth_to_space_desc desc = {sizeof desc, block, chance(0.5) ? TW_DCR : TW_CRD,
                                 chance(0.5) ? TW_NHWC : TW_NCHW, chance(0.7) ? TW_NHWC : TW_NCHW};
  const tw_type type = random_width();
  const size_t batch = pick(1, 2), depth = channels * block * block;
  Result deep = {{batch, height, width, depth}, labels(type, batch * height * width * depth), {}};
  Result wide = {{batch, height * block, width * block, channels}, {}, {}};
  for (size_t i = 0; i < deep.values.size(); ++i) {
    const size_t c = i % channels, x = i / channels % wide.shape[2],
                 y = i / channels / wide.shape[2];
    const size_t place = y % block * block + x % block;
    wide.values.push_back(
        deep.values[(y / block * width + x / block) * depth +
                    (desc.order == TW_DCR ? place * channels + c : c * block * block + place)]);
  }
  if (desc.input_layout == TW_NCHW) deep = transposed(deep.shape, deep.values, {0, 3, 1, 2});
  if (desc.output_layout == TW_NCHW) wide = transposed(wide.shape, wide.values, {0, 3, 1, 2});
  SCOPED_TRACE(testing::Message() << testing::PrintToString(deep.shape) << ", block " << block
                                  << ", order " << desc.order << ", type " << type);

  const Result there =
      run_with_gaps(client::create(tw_depth_to_space_create, &desc), type, deep.shape, deep.values);
  ASSERT_EQ(there.shape, wide.shape);
  ASSERT_TRUE(near(there.values, wide.values));
  std::swap(desc.input_layout, desc.output_layout);
  const Result back =
      run_with_gaps(client::create(tw_space_to_depth_create, &desc), type, wide.shape, wide.values);
  ASSERT_EQ(back.shape, deep.shape);
  ASSERT_TRUE(near(back.values, deep.values));
}

TEST(DepthToSpace, Random) {
  for (int i = 0; i < cases(60); ++i)
    test_blocks(pick(2, 4), pick(1, 2), pick(1, 90), pick_from<size_t>({1, 2, 3}));
}

TEST(LargeDepthToSpace, SizesBlocksAndStrides) {
  for (int i = 0; i < cases(600); ++i)
    test_blocks(pick(2, 6), pick(1, 3), pick(1, 100), chance(0.6) ? pick(1, 4) : pick(5, 20));
  for (int i = 0; i < cases(60); ++i)
    test_blocks(pick(2, 4), 2, pick(500, 3000), pick_from<size_t>({1, 3}));
  for (int i = 0; i < cases(60); ++i) test_blocks(pick(2, 3), 2, pick(1, 30), pick(30, 200));
}

TEST(DepthToSpace, WorkedValues) {
  tw_depth_to_space_desc desc = TW_DEPTH_TO_SPACE_DESC_INIT;
  const auto apply = [&] {
    return run_with_gaps(client::create(tw_depth_to_space_create, &desc), TW_F32, {1, 1, 1, 8},
                         counting(8))
        .values;
  };
  EXPECT_EQ(apply(), counting(8));
  desc.order = TW_CRD;
  EXPECT_EQ(apply(), Values({0, 4, 1, 5, 2, 6, 3, 7}));
}

client::Operator pack(const tw_packing& packing, size_t row_alignment = 1) {
  const tw_pack_desc desc = {sizeof desc, packing, row_alignment};
  return client::create(tw_pack_create, &desc);
}

void test_packing(const tw_packing& p, tw_type type, size_t batch, size_t depth, size_t width) {
  SCOPED_TRACE(testing::Message() << depth << "x" << width << " in " << p.n0 << " " << p.k0 << " "
                                  << p.h0 << ", side " << p.side << ", flags " << p.transpose
                                  << p.interleave << p.source_transposed << ", type " << type);
  const bool k_first = (p.side == TW_RHS) != p.source_transposed,
             transposes = p.transpose != (p.side == TW_LHS);
  const Shape plain = k_first ? Shape{batch, depth, width} : Shape{batch, width, depth};
  const Shape packed = {batch, (width + p.n0 * p.h0 - 1) / (p.n0 * p.h0),
                        (depth + p.k0 - 1) / p.k0 * p.k0 * p.n0 * p.h0};
  const Values x = labels(type, product(plain));
  Values expected(product(packed));
  for (size_t index = 0; index < x.size(); ++index) {
    const size_t k = k_first ? index / width % depth : index % depth,
                 n = k_first ? index % width : index / depth % width;
    const size_t i = k % p.k0, j = n % p.n0, s = n / p.n0 % p.h0;
    const size_t offset = transposes ? (p.interleave ? j * p.h0 + s : s * p.n0 + j) * p.k0 + i
                                     : (p.interleave ? i * p.h0 + s : s * p.k0 + i) * p.n0 + j;
    expected[(index / depth / width * packed[1] + n / (p.n0 * p.h0)) * packed[2] +
             k / p.k0 * p.k0 * p.n0 * p.h0 + offset] = x[index];
  }
  const Result result = run_with_gaps(pack(p), type, plain, x);
  ASSERT_EQ(result.shape, packed);
  ASSERT_TRUE(near(result.values, expected));
  const tw_unpack_desc unpack = {sizeof unpack, p, depth, width};
  ASSERT_TRUE(near(
      run_with_gaps(client::create(tw_unpack_create, &unpack), type, packed, expected).values, x));
}

TEST(LargePacking, EveryBlock) {
  for (const size_t n0 : {1, 2, 3, 4, 8, 16}) {
    for (const size_t k0 : {1, 2, 3, 4, 8, 16}) {
      for (size_t variant = 0; variant < 48; ++variant) {
        const bool transposes = (variant & 4) != 0;
        const tw_side side = (transposes && k0 == 1) || chance(0.3) ? TW_LHS : TW_RHS;
        const tw_packing packing = {
            side, n0, k0, variant % 4 + 1, transposes, (variant & 8) != 0, chance(0.3)};
        test_packing(packing, std::array{TW_U8, TW_F16, TW_F32}[variant / 16], pick(1, 3),
                     pick(1, 40), pick(1, 90));
      }
    }
  }
}

TEST(LargePacking, LargeMatrices) {
  for (int i = 0; i < cases(80); ++i) {
    const tw_packing packing = {TW_LHS,
                                size_t{1} << pick(0, 4),
                                size_t{1} << pick(0, 4),
                                pick(1, 8),
                                chance(0.5),
                                chance(0.5),
                                chance(0.5)};
    test_packing(packing, random_width(), 1, pick(100, 500), pick(100, 500));
  }
}

TEST(Packing, WorkedValues) {
  const auto first_row = [](bool transposes, bool interleave) {
    Values y = run_with_gaps(pack({TW_RHS, 2, 2, 2, transposes, interleave, false}), TW_F32, {3, 5},
                             counting(15, 1))
                   .values;
    y.resize(16);
    return y;
  };
  EXPECT_EQ(first_row(false, false), Values({1, 2, 6, 7, 3, 4, 8, 9, 11, 12, 0, 0, 13, 14, 0, 0}));
  EXPECT_EQ(first_row(false, true), Values({1, 2, 3, 4, 6, 7, 8, 9, 11, 12, 13, 14, 0, 0, 0, 0}));
  EXPECT_EQ(first_row(true, false), Values({1, 6, 2, 7, 3, 8, 4, 9, 11, 0, 12, 0, 13, 0, 14, 0}));
  EXPECT_EQ(first_row(true, true), Values({1, 6, 3, 8, 2, 7, 4, 9, 11, 0, 13, 0, 12, 0, 14, 0}));
}

TEST(Packing, AlignsRows) {
  const client::Plan plan(pack({TW_RHS, 3, 1, 1, false, false, false}, 64),
                          plan_desc(TW_F32, {2, 7, 9}));
  EXPECT_EQ(client::shape(plan.info().output), Shape({2, 3, 21}));
  EXPECT_EQ(Shape(plan.info().output.strides, plan.info().output.strides + 3),
            Shape({384, 128, 4}));
  const client::Plan odd(pack({TW_RHS, 2, 2, 1, false, false, false}, 3),
                         plan_desc(TW_F32, {4, 5}));
  EXPECT_EQ(odd.info().output.strides[0], 36);
}

TEST(Layout, Refusals) {
  const auto plan = [](const client::Operator& op, const Shape& shape,
                       tw_layout output = TW_LAYOUT_INIT) {
    tw_plan_desc desc = plan_desc(TW_F32, shape);
    desc.output = output;
    client::Plan(op, desc);
  };
  EXPECT_INVALID("axis 1 twice", transpose({1, -1}));
  EXPECT_INVALID("axis 2 is out of range", transpose({0, 2}));
  EXPECT_INVALID("must have rank 2", plan(transpose({1, 0}), {2, 3, 4}));

  tw_depth_to_space_desc blocks = TW_DEPTH_TO_SPACE_DESC_INIT;
  EXPECT_INVALID("channel count, 6, is not divisible by 4",
                 plan(client::create(tw_depth_to_space_create, &blocks), {1, 2, 2, 6}));
  EXPECT_INVALID("width, 3, is not divisible by 2",
                 plan(client::create(tw_space_to_depth_create, &blocks), {1, 2, 3, 1}));
  EXPECT_INVALID("too small", plan(client::create(tw_depth_to_space_create, &blocks), {1, 2, 2, 8},
                                   {TW_TYPE_NONE, 0, {}, {0, 0, 4}}));
  blocks.block = 1;
  EXPECT_INVALID("block is 1", client::create(tw_depth_to_space_create, &blocks));

  EXPECT_INVALID("n0 is 0", pack({TW_RHS, 0, 1, 1, false, false, false}));
  EXPECT_INVALID("v0 is 0", pack({TW_LHS, 1, 1, 0, false, false, false}));
  EXPECT_INVALID("k0 is 17", pack({TW_RHS, 1, 17, 1, false, false, false}));
  EXPECT_INVALID("cannot be transposed", pack({TW_RHS, 4, 1, 1, true, false, false}));
  const tw_packing four = {TW_RHS, 4, 1, 1, false, false, false};
  EXPECT_INVALID("must be [2, 12]", plan(pack(four), {3, 5}, client::dense(TW_F32, {3, 5})));
  EXPECT_INVALID("output has type u8", plan(pack(four), {3, 5}, client::dense(TW_U8, {2, 12})));
  const tw_unpack_desc unpack = {sizeof unpack, four, 3, 5};
  EXPECT_INVALID("input has shape [2, 8]: it must be [2, 12]",
                 plan(client::create(tw_unpack_create, &unpack), {2, 8}));
}

}  // namespace
}  // namespace tw::test
