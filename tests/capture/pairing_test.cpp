#include "capture/graph/update_pairing.hpp"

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
    const Order truth = positions_in(order);
    const auto agrees = [&](const Order& partners) {
      return std::ranges::equal(partners, truth,
                                [](NodeIndex a, NodeIndex b) { return a == b || a == kUnpaired; });
    };
    ASSERT_TRUE(
        std::ranges::any_of(pairings(topology_of(graph), topology_of(reordered(graph, order))), agrees))
        << round;
  }
}

TEST(Pairings, AreAsManyAsTheWaysToMatchSinksThatLookAlike) {
  const Topology fan = topology_of(graph_of({{}, {0}, {0}, {0}}));
  EXPECT_EQ(pairings(fan, fan).size(), 6);
  EXPECT_THAT(ambiguous_nodes(fan, 6), ::testing::Each(false));
  EXPECT_THAT(ambiguous_nodes(fan, 5), ::testing::ElementsAre(false, true, true, true));
}

TEST(Pairings, EndInWhatAllHaveInCommonIfThereAreTooMany) {
  const Topology fan = topology_of(graph_of({{}, {0}, {0}, {0}, {0}, {0}}));
  const std::vector<Order> found = pairings(fan, fan);
  ASSERT_EQ(found.size(), kMostPairings + 1);
  EXPECT_EQ(found.back(), (Order{0, kUnpaired, kUnpaired, kUnpaired, kUnpaired, kUnpaired}));
}

TEST(Pairings, RespectTheOrderOfParents) {
  EXPECT_THAT(pairings(topology_of(graph_of({{}, {0}, {0, 1}})), topology_of(graph_of({{}, {0}, {1, 0}}))),
              ::testing::IsEmpty());
}

}  // namespace
}  // namespace inlane::testing
