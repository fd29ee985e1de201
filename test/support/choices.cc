#include "test/support/choices.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

namespace tw::test {
namespace {

const testing::TestInfo* seeded_for = nullptr;
bool steered = false;
std::span<const uint8_t> steering;

}  // namespace

std::mt19937& rng() {
  static std::mt19937 engine;
  if (const auto* test = testing::UnitTest::GetInstance()->current_test_info();
      test != seeded_for) {
    seeded_for = test;
    engine.seed(std::hash<std::string>()(test->name()) + GTEST_FLAG_GET(random_seed));
  }
  return engine;
}

int cases(int count) {
  if (steered) return 1;
  const char* percent = std::getenv("TILEWRIGHT_TEST_PERCENT");
  return percent != nullptr ? std::max(count * std::stoi(percent) / 100, 1) : count;
}

size_t pick(size_t least, size_t most) {
  if (steering.empty()) return std::uniform_int_distribution(least, most)(rng());
  size_t value = 0;
  for (size_t range = most - least; range != 0 && !steering.empty(); range >>= 8) {
    value = value << 8 | steering.front();
    steering = steering.subspan(1);
  }
  return least + value % (most - least + 1);
}

bool chance(double probability) {
  if (steering.empty()) return std::bernoulli_distribution(probability)(rng());
  return static_cast<double>(pick(0, 255)) < 256 * probability;
}

void steer(std::span<const uint8_t> bytes) {
  seeded_for = nullptr;
  steered = true;
  steering = bytes;
}

}  // namespace tw::test
