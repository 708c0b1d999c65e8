#include "capture/pairing.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "tests/support/captures.hpp"

namespace inlane::testing {
namespace {

TEST(Pairings, IncludeTheTrueOneOfAShuffledGraph) {
  std::mt19937 random(6);
  for (int round = 0; round < 500; ++round) {
    const Graph graph = random_capture(random);
    Order order(graph.nodes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    ASSERT_THAT(pairings(topology_of(graph), topology_of(reordered(graph, order)), 1000),
                ::testing::Contains(positions_in(order)))
        << round;
  }
}

TEST(Pairings, AreAsManyAsTheWaysToMatchSinksThatLookAlike) {
  const Topology fan = topology_of(graph_of({{}, {0}, {0}, {0}}));
  EXPECT_EQ(pairings(fan, fan, 100).size(), 6);
  EXPECT_EQ(pairings(fan, fan, 2).size(), 2);
}

TEST(Pairings, RespectTheOrderOfParents) {
  EXPECT_THAT(pairings(topology_of(graph_of({{}, {0}, {0, 1}})), topology_of(graph_of({{}, {0}, {1, 0}})), 1),
              ::testing::IsEmpty());
}

}  // namespace
}  // namespace inlane::testing
