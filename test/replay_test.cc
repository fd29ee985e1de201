#include "bench/profile/replay.h"

#include <gtest/gtest.h>

#include <vector>

namespace tw::bench {
namespace {

using Seconds = std::vector<double>;

TEST(Replay, OneThreadTakesTheSum) { EXPECT_EQ(replay_step(Seconds{1, 2, 3}, 8, 1), 6); }

TEST(Replay, AStepEndsWithItsLastTask) {
  EXPECT_EQ(replay_step(Seconds{1, 1, 1, 1}, 4, 4), 1);
  EXPECT_EQ(replay_step(Seconds{1, 1, 1, 1, 1}, 4, 4), 2);
  EXPECT_EQ(replay_step(Seconds{7, 1}, 4, 4), 7);
}

// From one queue, the long task would start at 1.
TEST(Replay, EachThreadStartsOnItsOwnShare) {
  EXPECT_EQ(replay_step(Seconds{1, 1, 5, 1}, 2, 2), 5);
}

// The second thread ends its share at 3, and then takes the tasks of 1 and 4 in that order.
TEST(Replay, AThreadThenClaimsFromTheFrontOfAnotherShare) {
  EXPECT_EQ(replay_step(Seconds{5, 1, 4, 1, 1, 1}, 2, 2), 8);
}

TEST(Replay, ThreadsWithoutAShareHelpOnlyWithLongSteps) {
  EXPECT_DOUBLE_EQ(replay_step(Seconds{1e-6, 1e-6}, 1, 2), 2e-6);
  EXPECT_DOUBLE_EQ(replay_step(Seconds{1, 1}, 1, 2), 1 + 10e-6);
}

}  // namespace
}  // namespace tw::bench
