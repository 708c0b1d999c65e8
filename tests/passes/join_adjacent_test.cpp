#include "passes/join_adjacent.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "passes/lane_model.hpp"
#include "passes/verifier.hpp"
#include "tests/support/captures.hpp"

namespace inlane::testing {
namespace {

Graph result_of(const Graph& graph) { return join_adjacent(graph).value_or(graph); }
std::size_t lanes_after(const Graph& graph) { return predict_lanes(result_of(graph)).count; }

TEST(JoinAdjacent, TakesEarlySideWorkToTheWidthAndLeavesTheMainChainAlone) {
  const Graph after = result_of(layered(43, true));
  const Lanes lanes = predict_lanes(after);
  EXPECT_EQ(lanes.count, 3);
  for (std::size_t i = 0; i < after.nodes.size(); ++i) {
    if (after.nodes[i].work.stream == 0) {
      ASSERT_LT(i, count_kept(after));
      ASSERT_EQ(lanes.of[i], 0);
    }
  }
}

TEST(JoinAdjacent, NeedsNeitherStreamsNorATellingOrderOfParents) {
  Graph graph = without_streams(layered(43, true));
  EXPECT_EQ(lanes_after(graph), 3);
  for (Node& node : graph.nodes) {
    std::ranges::sort(node.parents, {}, &Edge::from);
  }
  EXPECT_EQ(lanes_after(graph), 3);
}

TEST(JoinAdjacent, ReachesIntoChildGraphs) { EXPECT_EQ(lanes_after(nested(nested(layered(5, true)))), 3); }

TEST(JoinAdjacent, MovesSideCollectivesWithoutReorderingThem) {
  Graph graph = layered(5, true);
  for (Node& node : graph.nodes) {
    node.work.may_wait = node.work.stream == 2 || node.id % 19 == 0;
  }
  EXPECT_EQ(lanes_after(graph), 3);
}

TEST(JoinAdjacent, LeavesAloneWhatItCannotImprove) {
  Graph all_fixed = layered(3, true);
  for (Node& node : all_fixed.nodes) {
    node.work.fixed = true;
  }
  for (const Graph& graph : {Graph{}, graph_of({{}, {0}, {1}}), layered(43, false), all_fixed}) {
    EXPECT_EQ(join_adjacent(graph), std::nullopt);
  }
}

TEST(JoinAdjacent, CopesWithAVeryDeepGraph) { EXPECT_EQ(lanes_after(layered(5000, true)), 3); }

// These restate the promises without the verifier's help.
void expect_same_nodes_and_ordering(const Graph& before, const Graph& after) {
  ASSERT_EQ(after.nodes.size(), before.nodes.size());
  Order ids;
  for (const Node& node : after.nodes) {
    ids.push_back(node.id);
  }
  EXPECT_EQ(reordered(after, positions_in(ids)), before);
  EXPECT_EQ(reachability(after), reachability(before));
  std::erase_if(ids, [&](NodeIndex id) { return !before.nodes[id].work.may_wait; });
  EXPECT_TRUE(std::ranges::is_sorted(ids));
}

TEST(JoinAdjacent, KeepsItsPromisesOnRandomCaptures) {
  std::mt19937 random(3);
  int rewritten = 0;
  for (int round = 0; round < 3000 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const Graph before = round % 3 == 0 ? without_streams(random_capture(random)) : random_capture(random);
    const std::optional<Graph> after = join_adjacent(before);
    EXPECT_EQ(join_adjacent(before), after);
    if (after) {
      ++rewritten;
      expect_same_nodes_and_ordering(before, *after);
      EXPECT_LT(predict_lanes(*after).count, predict_lanes(before).count);
      EXPECT_EQ(join_adjacent(*after), std::nullopt);
      EXPECT_NO_THROW(verify(before, *after));
    }
  }
  EXPECT_GT(rewritten, 500);
}

}  // namespace
}  // namespace inlane::testing
