#include "capture/graph/dag.hpp"

#include <gmock/gmock.h>

#include <bit>

#include "capture/support/error.hpp"
#include "tests/support/captures.hpp"

namespace inlane::testing {
namespace {

using ::testing::ElementsAre;

std::size_t width_by_brute_force(const Graph& graph) {
  const auto reaches = reachability(graph);
  const std::size_t size = graph.nodes.size();
  int most = 0;
  for (unsigned subset = 0; subset < 1U << size; ++subset) {
    bool unordered = true;
    for (std::size_t pair = 0; pair < size * size && unordered; ++pair) {
      unordered =
          (subset >> (pair / size) & subset >> (pair % size) & 1U) == 0 || !reaches[pair / size][pair % size];
    }
    most = std::max(most, unordered ? std::popcount(subset) : 0);
  }
  return static_cast<std::size_t>(most);
}

TEST(Dag, ListsParentsInEdgeOrderAndChildrenInCreationOrder) {
  const Dag dag(graph_of({{3}, {3}, {1, 0}, {}}));
  EXPECT_THAT(Order(dag.parents(2).begin(), dag.parents(2).end()), ElementsAre(1, 0));
  EXPECT_THAT(Order(dag.children(3).begin(), dag.children(3).end()), ElementsAre(0, 1));
  EXPECT_THAT(topological_order(dag), ElementsAre(3, 0, 1, 2));
}

TEST(Dag, ACycleIsAnInputError) {
  EXPECT_THROW(topological_order(Dag(graph_of({{1}, {0}}))), InputError);
  EXPECT_THROW(topological_order(Dag(graph_of({{0}}))), InputError);
}

TEST(Width, OfKnownGraphs) {
  EXPECT_EQ(width(Dag(Graph{})), 0);
  EXPECT_EQ(width(Dag(graph_of({{}, {}, {0, 1}, {2}, {2}}))), 2);  // three paths are needed to cover it
  EXPECT_EQ(width(Dag(layered(43, true))), 3);
}

TEST(Width, MatchesBruteForce) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Graph graph = random_capture(random);
    graph.nodes.resize(std::min<std::size_t>(graph.nodes.size(), 11));
    ASSERT_EQ(width(Dag(graph)), width_by_brute_force(graph)) << "round " << round;
  }
}

TEST(Flatten, PutsAChildGraphInThePlaceOfItsNode) {
  Graph graph = graph_of({{}, {0}, {1}});
  graph.nodes[1].bodies.push_back(nested(graph_of({{}, {}})));
  const FlatGraph flat = flatten(graph);
  EXPECT_THAT(flat.first, ElementsAre(0, 1, 3, 4));
  EXPECT_EQ(flat.dag.children(0).size(), 2);
  EXPECT_EQ(flat.dag.parents(3).size(), 2);
  EXPECT_EQ(flatten(nested(Graph{})).dag.size(), 1);
}

}  // namespace
}  // namespace inlane::testing
