// Skips a run that is capped to a tier that the CPU lacks, since it would only repeat a lower one.
// An emulator says instead which tier its CPU must get.
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>

#include "tilewright.h"

namespace {

class IsaCap : public testing::Environment {
  void SetUp() override {
    constexpr int kSkipped = 77;
    const char* cap = std::getenv("TILEWRIGHT_MAX_ISA");
    ASSERT_NE(tw_isa(), nullptr) << tw_last_error();
    if (const char* expected = std::getenv("TILEWRIGHT_EXPECT_ISA")) {
      ASSERT_STREQ(tw_isa(), expected);
    }
    if (cap != nullptr && std::strcmp(cap, tw_isa()) != 0) std::exit(kSkipped);
  }
};

const testing::Environment* const kIsaCap = testing::AddGlobalTestEnvironment(new IsaCap);

}  // namespace
