// The benchmark's `lanes` part shows what the model is worth on a GPU.
#include "passes/replay_model.hpp"

#include <gtest/gtest.h>

#include "tests/support/captures.hpp"

namespace inlane::testing {
namespace {

TEST(ReplayModel, OnlyTheLongestPathCounts) {
  const auto chain = replay_of(graph_of({{}, {0}, {1}, {2}}));
  EXPECT_GT(chain, replay_of(graph_of({{}, {0}, {1}})));
  EXPECT_EQ(replay_of(graph_of({{}, {0}, {1}, {0}, {2, 3}})), chain);
}

TEST(ReplayModel, EachEarlierSiblingDelaysTheLongestPath) {
  const auto first = replay_of(graph_of({{}, {0}, {1}, {0}, {2, 3}}));
  const auto second = replay_of(graph_of({{}, {0}, {0}, {2}, {1, 3}}));
  const auto third = replay_of(graph_of({{}, {0}, {0}, {0}, {3}, {1, 2, 4}}));
  EXPECT_EQ(second - first, kSiblingDelay);
  EXPECT_GT(third - second, kSiblingDelay);
}

TEST(ReplayModel, AJoinOfTwoRootsIsSlowerThanAStep) {
  EXPECT_GT(replay_of(graph_of({{}, {}, {0, 1}})), replay_of(graph_of({{}, {0}})) + 4 * kSiblingDelay);
}

TEST(ReplayModel, TheLongestPathIsBestToEndInTheFirstSink) {
  EXPECT_LT(replay_of(graph_of({{}, {0}, {1}, {0}})), replay_of(graph_of({{}, {0}, {0}, {1}})));
}

}  // namespace
}  // namespace inlane::testing
