#include "passes/join_adjacent.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "passes/diff.hpp"
#include "passes/lane_model.hpp"
#include "passes/verifier.hpp"
#include "tests/support/captures.hpp"

namespace inlane::testing {
namespace {

using std::chrono_literals::operator""ns;
using std::chrono_literals::operator""us;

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

TEST(JoinAdjacent, TakesForksOfManyStreamsToTheWidthWithTheMainChainOnOneLane) {
  for (StreamIndex sides = 2; sides < 10; ++sides) {
    for (const bool new_streams : {false, true}) {
      SCOPED_TRACE(std::to_string(sides) + (new_streams ? " new streams" : " streams"));
      const Graph before = fanned(12, sides, new_streams);
      const Graph after = result_of(before);
      const Lanes lanes = predict_lanes(after);
      EXPECT_EQ(lanes.count, sides + 1);
      std::set<std::uint32_t> main_lanes;
      for (std::size_t i = 0; i < after.nodes.size(); ++i) {
        if (after.nodes[i].work.stream == 0) {
          main_lanes.insert(lanes.of[i]);
        }
      }
      EXPECT_EQ(main_lanes.size(), 1);
    }
  }
}

TEST(JoinAdjacent, KeepsTheEdgesWhereAnOrderIsEnough) {
  for (const Graph& before : {layered(43, true), fanned(12, 2, false)}) {
    EXPECT_EQ(count_edges(result_of(before)), count_edges(before));
  }
}

TEST(JoinAdjacent, TakesIrregularGraphsCloseToTheirWidth) {
  std::mt19937 random(5);
  std::size_t lanes = 0;
  std::size_t widths = 0;
  for (std::uint32_t round = 0; round < 300; ++round) {
    const Graph graph = irregular(random, 12 + round % 89, 2 + round % 7);
    lanes += lanes_after(graph);
    widths += width(Dag(graph));
  }
  EXPECT_GE(lanes, widths);
  EXPECT_LE(10 * lanes, 11 * widths);
}

TEST(JoinAdjacent, DoesNotBuyAFewLanesWithReplayTime) {
  std::mt19937 random(6);
  std::vector<double> ratios;
  for (std::uint32_t round = 0; round < 300; ++round) {
    const Graph graph = irregular(random, 12 + round % 89, 4 + round % 5);
    ratios.push_back(std::chrono::duration<double>(replay_of(result_of(graph))) / replay_of(graph));
  }
  std::ranges::sort(ratios);
  EXPECT_LT(ratios[ratios.size() / 2], 1);
  EXPECT_LT(ratios.back(), 1.01);
}

Graph with_many_roots(std::mt19937& random, std::uint32_t size) {
  Graph graph = irregular(random, size, 6);
  for (Node& node : graph.nodes) {
    erase_edges(node.parents, [](const Edge& edge) { return edge.from < 2; });
  }
  return graph;
}

TEST(JoinAdjacent, KeepsManyRootsInTheirOrder) {
  std::mt19937 random(8);
  int rewritten = 0;
  for (int round = 0; round < 100; ++round) {
    const Graph graph = with_many_roots(random, 40);
    Order roots;
    const Graph after = result_of(graph);
    for (const Node& node : after.nodes) {
      if (node.parents.empty()) {
        roots.push_back(node.id);
      }
    }
    if (roots.size() > 2 && after != graph) {
      ++rewritten;
      // Another order has to gain more than their starts can shift.
      EXPECT_TRUE(std::ranges::is_sorted(roots) || replay_of(graph) - replay_of(after) > 1us) << round;
    }
  }
  EXPECT_GT(rewritten, 30);
}

TEST(JoinAdjacent, AShortGraphWithManyRootsHasToGainMoreThanTheModelCanBeOff) {
  std::mt19937 random(9);
  int rewritten = 0;
  for (int round = 0; round < 1000; ++round) {
    const Graph graph = with_many_roots(random, 14);
    const auto roots =
        std::ranges::count_if(graph.nodes, [](const Node& node) { return node.parents.empty(); });
    if (const auto after = join_adjacent(graph); after && roots > 2 && replay_of(graph) < 17us) {
      ++rewritten;
      EXPECT_GT(replay_of(graph) - replay_of(*after), 250ns) << round;
    }
  }
  EXPECT_GT(rewritten, 5);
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

bool is_full(const Edge& edge) { return edge.data == EdgeData{}; }

Graph with_full_edges_only(Graph graph) {
  for (Node& node : graph.nodes) {
    erase_edges(node.parents, [](const Edge& edge) { return !is_full(edge); });
  }
  return graph;
}

// These restate the promises without the verifier's help.
void expect_same_nodes_and_ordering(const Graph& before, const Graph& after, bool same_edges) {
  ASSERT_EQ(after.nodes.size(), before.nodes.size());
  Order ids;
  for (const Node& node : after.nodes) {
    ids.push_back(node.id);
  }
  Graph restored = reordered(after, positions_in(ids));
  for (Node& node : restored.nodes) {
    const EdgeList& edges = before.nodes[node.id].parents;
    if (!same_edges && std::ranges::all_of(edges, is_full) && std::ranges::all_of(node.parents, is_full)) {
      node.parents = edges;
    }
  }
  EXPECT_EQ(restored, before);
  EXPECT_EQ(reachability(after), reachability(before));
  EXPECT_EQ(reachability(with_full_edges_only(after)), reachability(with_full_edges_only(before)));
  std::erase_if(ids, [&](NodeIndex id) { return !before.nodes[id].work.may_wait; });
  EXPECT_TRUE(std::ranges::is_sorted(ids));
}

TEST(JoinAdjacent, KeepsItsPromisesOnRandomCaptures) {
  std::mt19937 random(3);
  int rewritten = 0;
  for (int round = 0; round < 3000 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const Graph before = round % 3 == 0 ? without_streams(random_capture(random)) : random_capture(random);
    const bool same_edges = round % 4 == 0;
    const auto pass = same_edges ? join_adjacent_keeping_edges : join_adjacent;
    const std::optional<Graph> after = pass(before);
    EXPECT_EQ(pass(before), after);
    if (after) {
      ++rewritten;
      expect_same_nodes_and_ordering(before, *after, same_edges);
      EXPECT_LT(predict_lanes(*after).count, predict_lanes(before).count);
      EXPECT_EQ(pass(*after), std::nullopt);
      EXPECT_NO_THROW(verify(before, *after));
    }
  }
  EXPECT_GT(rewritten, 500);
}

}  // namespace
}  // namespace inlane::testing
