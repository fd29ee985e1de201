// Where Winograd's products get their weights, and what that keeps in memory.
#include "test/support/conv_case.h"

namespace tw::test {
namespace {

Machine with_cache(size_t bytes) {
  Machine made_up = machine();
  made_up.weight_cache_bytes = bytes;
  return made_up;
}

tw_plan_desc forcing(const ConvCase& conv, const char* algorithm) {
  tw_plan_desc desc = plan_desc(conv.type, conv.input_shape());
  desc.algorithm = algorithm;
  return desc;
}

size_t weight_bytes(const client::Operator& op, const tw_plan_desc& desc) {
  return client::Plan(op, desc).info().weight_bytes;
}

void expect_exact(const ConvCase& conv, const Result& result) {
  const ConvCase::Exact exact = conv.exact();
  EXPECT_TRUE(near(result.values, exact.values, 2e-5 * exact.largest)) << conv << result.algorithm;
}

// Plans of other operators that leave no room in the cache for one more of this size.
std::vector<client::Plan> fill_cache(ConvCase conv, const char* algorithm) {
  std::vector<client::Plan> plans;
  do {
    plans.emplace_back(conv.randomize().create(), forcing(conv, algorithm));
  } while (plans.back().info().weight_bytes != 0 && plans.size() < 100);
  return plans;
}

TEST(WinogradWeights, AFullCacheChangesNoBit) {
  size_t compared = 0;
  for (int i = 0; i < cases(60); ++i) {
    const size_t groups = pick(1, 2);
    ConvCase conv = ConvCase()
                        .channels(groups * pick(1, chance(0.3) ? 150 : 40), groups * pick(8, 80))
                        .grouped(groups);
    const client::Operator op = conv.random_window().randomize().create();
    const std::vector<std::string> algorithms = conv.algorithms(op);
    const std::string& algorithm = algorithms[pick(0, algorithms.size() - 1)];
    const tw_plan_desc desc = forcing(conv, algorithm.c_str());
    const size_t bytes = weight_bytes(op, desc);
    if (bytes == 0) continue;
    const ScopedMachine small(with_cache(2 * bytes + (64 << 10)));
    const Result cached = conv.run(op, algorithm);
    const size_t workspace = client::Plan(op, desc).info().workspace_bytes;
    const std::vector<client::Plan> others = fill_cache(conv, algorithm.c_str());
    if (weight_bytes(op, desc) != 0) continue;
    EXPECT_EQ(client::Plan(op, desc).info().workspace_bytes, workspace);
    EXPECT_EQ(conv.run(op, algorithm).values, cached.values) << conv << algorithm;
    expect_exact(conv, cached);
    ++compared;
  }
  EXPECT_GE(compared, cases(60) / 6);
}

TEST(WinogradWeights, EveryTileWorksWithoutACache) {
  const ScopedMachine none(with_cache(0));
  for (const auto& [kernel, stride] : {std::pair(3, 1), {3, 2}, {5, 1}, {7, 2}}) {
    ConvCase conv =
        ConvCase().image(1, pick(7, 17), pick(7, 17)).channels(pick(65, 80), pick(33, 70));
    const client::Operator op =
        conv.kernel(kernel, kernel).stride(stride).padding(1).randomize().create();
    const ConvCase::Exact exact = conv.exact();
    for (const std::string& algorithm : conv.algorithms(op)) {
      if (!chance(cases(100) / 100.0)) continue;
      EXPECT_EQ(weight_bytes(op, forcing(conv, algorithm.c_str())), 0);
      EXPECT_TRUE(near(conv.run(op, algorithm).values, exact.values, 2e-5 * exact.largest))
          << conv << algorithm;
    }
  }
}

TEST(WinogradWeights, VeryFewTilesTransformInRegisters) {
  if (find_kernel<TapGemmKernel>() == nullptr) GTEST_SKIP();
  for (int i = 0; i < cases(12); ++i) {
    const size_t groups = pick(1, 2);
    ConvCase conv = ConvCase()
                        .image(1, pick(3, 4), pick(4, 7))
                        .channels(groups * pick(60, 200), groups * pick(60, 140));
    const client::Operator op = conv.grouped(groups).kernel(3, 3).padding(1).randomize().create();
    const client::Plan plan(op, forcing(conv, "winograd-4x7"));
    EXPECT_TRUE(std::string_view(plan.info().kernel).starts_with("f32_tap_gemm")) << conv;
    EXPECT_EQ(plan.info().weight_bytes, 0);
    expect_exact(conv, conv.run(op, "winograd-4x7"));
  }
}

TEST(WinogradWeights, AllPlansTogetherKeepWithinTheCache) {
  constexpr size_t kCache = 3 << 20;
  const ScopedMachine small(with_cache(kCache));
  ConvCase conv = ConvCase().image(1, 40, 40).channels(64, 64).kernel(3, 3);
  std::vector<client::Plan> plans = fill_cache(conv, "winograd-4x4");
  const size_t each = sizeof(float) * 64 * 64 * 36;
  EXPECT_EQ(plans[0].info().weight_bytes, each);
  EXPECT_EQ(plans.size() - 1, kCache / each);

  const client::Operator op = conv.randomize().create();
  EXPECT_EQ(weight_bytes(op, forcing(conv, "winograd-4x4")), 0);
  plans.erase(plans.begin());
  const client::Plan first(op, forcing(conv, "winograd-4x4"));
  EXPECT_EQ(first.info().weight_bytes, each);
  EXPECT_EQ(weight_bytes(op, forcing(conv.image(2, 31, 50), "winograd-4x4")), each) << "shared";
}

TEST(WinogradWeights, LargeOnesAreKeptOnlyIfTheyStayWarm) {
  ConvCase conv = ConvCase().image(1, 28, 28).channels(256, 256).kernel(3, 3).randomize();
  const client::Operator op = conv.create();
  tw_plan_desc desc = forcing(conv, "winograd-4x4");
  EXPECT_EQ(weight_bytes(op, desc), 0);
  desc.warm_weights = true;
  EXPECT_EQ(weight_bytes(op, desc), sizeof(float) * 256 * 256 * 36);
}

TEST(WinogradWeights, ACapLeavesWinogradInUse) {
  ConvCase conv = ConvCase().image(1, 56, 56).channels(64, 64).kernel(3, 3).randomize();
  const client::Operator op = conv.create();
  tw_plan_desc desc = forcing(conv, "auto");
  const size_t original = sizeof(float) * conv.weight_count();
  EXPECT_GE(weight_bytes(op, desc), 4 * original);
  for (const size_t cap : {3 * original, size_t{0}}) {
    desc.max_weight_bytes = cap;
    const client::Plan capped(op, desc);
    EXPECT_LE(capped.info().weight_bytes, cap);
    EXPECT_TRUE(std::string_view(capped.info().algorithm).starts_with("winograd"));
  }
}

// In 32 bits, the weights of the largest tiles would pass the limit on sizes.
TEST(WinogradWeights, NeedNotFitInMemory) {
  const client::Operator op =
      ConvCase().channels(512, 768).kernel(3, 3).stride(2).fill(0, 1).create();
  tw_plan_desc desc = plan_desc(TW_F32, {1, 3, 3, 512});
  desc.algorithm = "winograd-7x4";
  EXPECT_EQ(weight_bytes(op, desc), 0);
}

}  // namespace
}  // namespace tw::test
