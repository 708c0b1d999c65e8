#include "passes/rewrites/join_adjacent.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "passes/diff/diff.hpp"
#include "passes/model/lane_model.hpp"
#include "passes/pipeline/verifier.hpp"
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

// The head starts, by id, of a side kernel that is recorded before two main ones.
Order head_starts_beside(std::uint32_t first_blocks, std::uint32_t second_blocks) {
  Capture capture;
  for (int layer = 0; layer < 3; ++layer) {
    capture.launch(0);
    capture.wait(1, 0);
    capture.launch(1).grid = {500, 1, 1};
    capture.launch(0).grid = {first_blocks, 1, 1};
    capture.launch(0).grid = {second_blocks, 1, 1};
    capture.wait(0, 1);
  }
  capture.launch(0);
  Order levels(4);
  for (Node& node : result_of(capture.graph).nodes) {
    if (node.id < levels.size()) {
      levels[node.id] = static_cast<NodeIndex>(node.work.attributes[kHeadStart]);
    }
  }
  return levels;
}

TEST(JoinAdjacent, GivesMovedWorkAHeadStartOverLargeKernelsOnly) {
  EXPECT_EQ(head_starts_beside(1000, 1000), (Order{0, 1, 0, 0}));
  EXPECT_EQ(head_starts_beside(1, 1000), (Order{0, 1, 1, 0}));
  EXPECT_EQ(head_starts_beside(1, 1), (Order{0, 0, 0, 0}));
}

TEST(JoinAdjacent, KeepsARecordBeforeTheWaitOnAnotherBranch) {
  Graph graph = layered(5, true);
  graph.nodes[1].work.kind = NodeKind::kEventRecord;
  graph.nodes[3].work.kind = NodeKind::kEventWait;
  const Graph after = result_of(graph);
  Order ids;
  for (const NodeIndex node : visiting_order(Dag(after))) {
    ids.push_back(after.nodes[node].id);
  }
  EXPECT_LT(std::ranges::find(ids, 1), std::ranges::find(ids, 3));
  EXPECT_LE(predict_lanes(after).count, 4);
}

TEST(JoinAdjacent, ItsResultDiffersOnlyInMovesEvenIfAllKernelsLookAlike) {
  std::mt19937 random(7);
  for (int round = 0; round < 100; ++round) {
    Graph graph = irregular(random, 60, 6);
    for (Node& node : graph.nodes) {
      node.work.name = "same";
    }
    const Diff found = diff(graph, Origin::kCapture, result_of(graph), Origin::kCapture);
    ASSERT_EQ(found.added + found.removed + found.changed, 0) << round;
    ASSERT_EQ(found.same_ordering, true) << round;
  }
}

TEST(JoinAdjacent, CopesWithAVeryDeepGraph) { EXPECT_EQ(lanes_after(layered(5000, true)), 3); }

// This restates the promises without the verifier's help.
void expect_same_nodes_and_edges(const Graph& before, const Graph& after) {
  Order ids;
  std::ranges::transform(after.nodes, std::back_inserter(ids), &Node::id);
  EXPECT_EQ(reordered(after, positions_in(ids)), before);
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
      expect_same_nodes_and_edges(before, *after);
      EXPECT_NO_THROW(verify_order(before, *after));
    }
  }
  EXPECT_GT(rewritten, 200);
}

}  // namespace
}  // namespace inlane::testing
