// The attention operator, and the graph's finding of it, against its definition in f64.
#include "test/support/graph_case.h"

namespace tw::test {
namespace {

Array random_array(tw_type type, const Shape& shape) {
  return {shape, random_values(type, product(shape))};
}

// Arrays are [batch, heads, length, size]. `adjust` gives each score from its index and its scaled
// product.
Array exact_attention(const Array& query, const Array& key, const Array& value, double scale,
                      const std::function<double(const Index&, double)>& adjust,
                      double without_keys = 0) {
  const size_t keys = key.shape[2], size = query.shape[3], width = value.shape[3];
  Array result = {{query.shape[0], query.shape[1], query.shape[2], width}, {}};
  for (size_t row = 0; row < product(result.shape) / width; ++row) {
    const size_t position = row % query.shape[2], head = row / query.shape[2] % query.shape[1],
                 image = row / query.shape[2] / query.shape[1];
    const size_t first_key =
        (image % key.shape[0] * key.shape[1] + head / (query.shape[1] / key.shape[1])) * keys;
    Values scores(keys), sums(width);
    double largest = -INFINITY, total = 0;
    for (size_t j = 0; j < keys; ++j) {
      for (size_t c = 0; c < size; ++c)
        scores[j] += query.values[row * size + c] * key.values[(first_key + j) * size + c];
      largest =
          std::max(largest, scores[j] = adjust({image, head, position, j}, scores[j] * scale));
    }
    for (size_t j = 0; j < keys; ++j) {
      const double weight = scores[j] == -INFINITY ? 0 : std::exp(scores[j] - largest);
      total += weight;
      for (size_t c = 0; c < width; ++c)
        sums[c] += weight * value.values[(first_key + j) * width + c];
    }
    for (const double sum : sums) result.values.push_back(total == 0 ? without_keys : sum / total);
  }
  return result;
}

Array with_joined_heads(const Array& x) {
  return {{x.shape[0], x.shape[2], x.shape[1] * x.shape[3]}, transposed(x, {0, 2, 1, 3}).values};
}

client::Operator create(size_t heads = 0, size_t key_heads = 0, float scale = 0,
                        tw_causality causality = TW_NOT_CAUSAL) {
  const tw_attention_desc desc = {sizeof desc, heads, key_heads, scale, causality};
  return client::create(tw_attention_create, &desc);
}

Tensor tensor_of(tw_type type, const Array& x) {
  return {type, x.shape, random_outer_gaps(x.shape), x.values};
}

// Each of its axes is broadcast or not, at random.
Array random_mask(tw_type type, Shape shape) {
  const size_t keys = shape[3];
  for (size_t& length : shape) length = chance(0.6) ? length : 1;
  if (type == TW_S32) shape[3] = 1;
  shape.erase(shape.begin(), shape.begin() + static_cast<ptrdiff_t>(pick(0, 2)));
  Array mask = {shape, type == TW_S32 ? integers(product(shape), -1, static_cast<int>(keys) + 1)
                                      : integers(product(shape), 0, 2)};
  if (type == TW_F32 || type == TW_F16) std::ranges::replace(mask.values, 0, -INFINITY);
  return mask;
}

void check_random(size_t queries, size_t keys, size_t size, size_t width) {
  const size_t batch = pick(1, 2), key_heads = pick(1, 2), heads = key_heads * pick(1, 3),
               key_batch = pick(1, batch);
  const tw_type type = chance(0.7) ? TW_F32 : TW_F16, key_type = chance(0.8) ? type : TW_F16;
  const auto mask_type = pick_from<tw_type>({TW_TYPE_NONE, TW_F32, TW_F16, TW_U8, TW_S32});
  const auto causality =
      pick_from<tw_causality>({TW_NOT_CAUSAL, TW_NOT_CAUSAL, TW_CAUSAL, TW_CAUSAL_AT_END});
  const float scale = pick_from({0.0F, 0.0F, 0.125F, -0.25F});
  const bool joined = chance(0.5);
  SCOPED_TRACE(
      testing::PrintToString(std::tuple(batch, heads, key_heads, queries, keys, size, width, type,
                                        key_type, mask_type, causality, joined)));

  const Array query = random_array(type, {batch, heads, queries, size}),
              key = random_array(key_type, {key_batch, key_heads, keys, size}),
              value = random_array(key_type, {key_batch, key_heads, keys, width}),
              mask = random_mask(mask_type, {batch, heads, queries, keys});
  const Array exact = exact_attention(
      query, key, value, scale != 0 ? scale : 1 / std::sqrt(size),
      [&](const Index& at, double score) {
        const bool is_later = causality == TW_CAUSAL
                                  ? at[3] > at[2]
                                  : causality == TW_CAUSAL_AT_END && at[3] + queries > at[2] + keys;
        const bool is_masked =
            mask_type == TW_U8 ? mask.at(at) == 0 : mask_type == TW_S32 && at[3] >= mask.at(at);
        return is_later || is_masked
                   ? -INFINITY
                   : score + (mask_type == TW_F32 || mask_type == TW_F16 ? mask.at(at) : 0);
      });
  const auto given = [&](const Array& x) { return joined ? with_joined_heads(x) : x; };
  const Tensor key_data = tensor_of(key_type, given(key)),
               value_data = tensor_of(key_type, given(value)),
               mask_data = tensor_of(mask_type != TW_TYPE_NONE ? mask_type : TW_U8, mask);
  const Result result = run(create(joined ? heads : 0, joined ? key_heads : 0, scale, causality),
                            tensor_of(type, given(query)),
                            {.output_gaps = random_gaps(2),
                             .right = &key_data,
                             .value = &value_data,
                             .mask = mask_type != TW_TYPE_NONE ? &mask_data : nullptr});
  EXPECT_EQ(result.shape, given(exact).shape);
  EXPECT_TRUE(near(result.values, given(exact).values,
                   (type == TW_F32 ? 1e-5 : 1e-3) * largest_magnitude(value.values)));
}

TEST(Attention, RandomShapes) {
  for (int i = 0; i < cases(300); ++i)
    check_random(pick(1, chance(0.3) ? 3 : 40), pick(0, 70), pick(1, 40), pick(1, 70));
}

TEST(Attention, SeveralBlocksOfKeys) {
  for (int i = 0; i < cases(30); ++i)
    check_random(pick(1, chance(0.3) ? 2 : 30), pick(300, 800), pick(1, 20), pick(1, 20));
}

TEST(LargeAttention, LongSequencesAndLargeHeads) {
  for (int i = 0; i < 4; ++i) check_random(400, 400, 8, 8);
  for (int i = 0; i < 4; ++i) check_random(60, 150, pick(300, 1100), pick(1100, 1500));
}

TEST(Attention, ANanOrAHugeScoreStaysInItsOwnQuery) {
  Array query = random_array(TW_F32, {1, 1, 30, 4});
  const Array key = random_array(TW_F32, {1, 1, 400, 4}),
              value = random_array(TW_F32, {1, 1, 400, 5});
  query.values[4] = NAN, query.values[9] = 1e30F;
  const Tensor key_data = tensor_of(TW_F32, key), value_data = tensor_of(TW_F32, value);
  EXPECT_TRUE(near(
      run(create(), tensor_of(TW_F32, query), {.right = &key_data, .value = &value_data}).values,
      exact_attention(query, key, value, 0.5, [](const Index&, double score) { return score; })
          .values,
      1e-5));
}

client::Plan plan_for(const client::Operator& op, const Shape& query, const Shape& key,
                      const Shape& value, const tw_layout& mask = {}) {
  tw_plan_desc desc = plan_desc(TW_F32, query);
  desc.right = client::dense(TW_F32, key), desc.value = client::dense(TW_F32, value),
  desc.mask = mask;
  return {op, desc};
}

TEST(Attention, ItsWorkspaceDoesNotGrowWithTheSequence) {
  const Shape shape = {2, 100'000, 64};
  EXPECT_LT(plan_for(create(), shape, shape, shape).info().workspace_bytes, 2 << 20);
}

TEST(Attention, RefusesWhatDoesNotFit) {
  EXPECT_INVALID("must divide heads", create(4, 3));
  EXPECT_INVALID("scale", create(0, 0, NAN));
  EXPECT_INVALID("causality", create(0, 0, 0, 3));
  const client::Operator op = create();
  EXPECT_INVALID("differ in size", plan_for(op, {5, 8}, {6, 7}, {6, 8}));
  EXPECT_INVALID("differ in length", plan_for(op, {5, 8}, {6, 8}, {7, 8}));
  EXPECT_INVALID("do not divide", plan_for(op, {3, 5, 8}, {2, 6, 8}, {2, 6, 8}));
  EXPECT_INVALID("batches", plan_for(op, {1, 2, 5, 8}, {3, 2, 6, 8}, {3, 2, 6, 8}));
  EXPECT_INVALID("must be a matrix", plan_for(op, {8}, {6, 8}, {6, 8}));
  EXPECT_INVALID("3 heads must divide", plan_for(create(3), {5, 8}, {6, 8}, {6, 8}));
  EXPECT_INVALID("[1, 5, 6]", plan_for(op, {5, 8}, {6, 8}, {6, 8}, client::dense(TW_F32, {6, 5})));
  EXPECT_INVALID("[1, 5, 1]", plan_for(op, {5, 8}, {6, 8}, {6, 8}, client::dense(TW_S32, {5, 6})));
  EXPECT_INVALID("mask has type s64",
                 plan_for(op, {5, 8}, {6, 8}, {6, 8}, client::dense(TW_S64, {1})));
  const client::Plan plan = plan_for(op, {1, 1}, {1, 1}, {1, 1});
  const float one = 1;
  float out = 0;
  tw_buffers buffers = client::buffers(&one, &out);
  buffers.right = &one;
  EXPECT_INVALID("buffers.value",
                 plan.run(buffers, client::Bytes(plan.info().workspace_bytes).data()));
}

Known softmax(GraphCase& net, const Known& x) {
  const std::vector last = {static_cast<int32_t>(x.rank() - 1)};
  const Array powers =
      mapped(TW_EXP, {mapped(TW_SUBTRACT, {x, reduced(x, TW_REDUCE_MAX, last, true)})});
  const tw_softmax_desc desc = TW_SOFTMAX_DESC_INIT;
  return net.apply("softmax", client::create(tw_softmax_create, &desc), {x},
                   mapped(TW_DIVIDE, {powers, reduced(powers, TW_REDUCE_SUM, last, true)}));
}

// The spellings of PyTorch's exporters and of the transformers library, mixed at random.
TEST(AttentionGraph, EverySpellingBecomesOneStep) {
  for (int i = 0; i < cases(200); ++i) {
    const size_t batch = pick(1, 2), heads = pick(2, 3), length = pick(2, 30), size = pick(2, 20);
    GraphCase net;
    const auto split_heads = [&] {
      return net.transpose(
          net.reshape(net.input({batch, length, heads * size}), {batch, length, heads, size}),
          {0, 2, 1, 3});
    };
    const auto scaled = [&](const Known& x) {
      return chance(0.5) ? x
                         : net.function(pick_from<tw_function>({TW_MULTIPLY, TW_DIVIDE}),
                                        {x, net.number(1.5)});
    };
    const Known query = scaled(split_heads()), key = split_heads(), value = split_heads();
    const Known turned =
        chance(0.5)
            ? net.transpose(key, {0, 1, 3, 2})
            : net.reshape(net.transpose(net.reshape(key, {batch * heads, length, size}), {0, 2, 1}),
                          {batch, heads, size, length});
    Known scores = scaled(net.matmul(query, scaled(turned)));
    const Shape mask_shape = {pick(1, batch), 1, chance(0.5) ? 1 : length, length};
    Array mask = {mask_shape, integers(product(mask_shape), 0, chance(0.1) ? 0 : 1)};
    const double masked = pick_from<double>({-INFINITY, -8});
    switch (pick(0, 3)) {
      case 0:
        std::ranges::replace(mask.values, 0, masked);
        scores = net.function(TW_ADD, {scores, net.input_of(mask)});
        break;
      case 1:
        scores = net.function(TW_SELECT, {net.input_of(mask), scores, net.number(masked)});
        break;
      case 2:
        scores = net.function(TW_SELECT, {net.input_of(mask), net.number(masked), scores});
        break;
      default:
        break;
    }
    Known weights = softmax(net, scores);
    if (chance(0.5))
      weights =
          net.function(TW_SELECT, {net.function(TW_IS_NAN, {weights}), net.number(0), weights});
    net.output(net.reshape(net.transpose(net.matmul(weights, value), {0, 2, 1, 3}),
                           {batch, length, heads * size}));
    net.check(1e-5);
    ASSERT_EQ(net.steps().size(), 1) << net.listing();
  }
}

TEST(AttentionGraph, HeadsMayShareAnAxisWithTheBatch) {
  GraphCase net;
  const Known query = net.input({6, 9, 8}), key = net.input({6, 8, 11}),
              value = net.input({1, 11, 5});
  const Known masked = net.function(
      TW_ADD, {net.reshape(net.matmul(query, key), {2, 3, 9, 11}), net.input({2, 1, 1, 11})});
  net.output(net.matmul(softmax(net, net.reshape(masked, {6, 9, 11})), value));
  net.check(1e-5);
  EXPECT_EQ(net.steps().size(), 1);
}

TEST(AttentionGraph, OtherUsesOfTheScoresKeepTheirNodes) {
  for (int change = 0; change < 4; ++change) {
    GraphCase net;
    Known scores = net.matmul(net.input({2, 7, 4}), net.input({2, 4, 7}));
    if (change == 0) scores = net.function(TW_TANH, {scores});
    if (change == 1)
      scores = net.function(TW_MULTIPLY,
                            {net.function(TW_ADD, {scores, net.input({7})}), net.number(2)});
    Known weights = softmax(net, scores);
    if (change == 2) net.output(weights);
    if (change == 3) weights = net.transpose(weights, {0, 2, 1});
    net.output(net.matmul(weights, net.input({2, 7, 3})));
    net.check(1e-5);
    EXPECT_GE(net.steps().size(), 3) << change;
  }
}

}  // namespace
}  // namespace tw::test
