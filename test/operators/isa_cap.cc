// The tier that a run is for. One capped to a tier that the CPU lacks is skipped, since it would
// only repeat a lower one. TILEWRIGHT_EXPECT_ISA names the tier that the library must choose.
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>

#include "tilewright.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
extern "C" bool __real_cpuinfo_initialize();
extern "C" bool __wrap_cpuinfo_initialize() {
  return std::getenv("TILEWRIGHT_FAIL_CPUINFO") == nullptr && __real_cpuinfo_initialize();
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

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
