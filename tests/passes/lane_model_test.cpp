// tests/passes/test_lane_model.py scores the model on thousands of traced graphs.
#include "passes/model/lane_model.hpp"

#include <gmock/gmock.h>

#include "capture/support/error.hpp"
#include "tests/support/captures.hpp"

namespace inlane::testing {
namespace {

using ::testing::ElementsAre;

TEST(LaneModel, LayeredGraphs) {
  EXPECT_EQ(predict_lanes(layered(43, true)).count, 130);
  EXPECT_EQ(predict_lanes(layered(43, false)).count, 3);
  EXPECT_EQ(predict_lanes(nested(layered(43, true))).count, 130);
}

TEST(LaneModel, ChainsAndEmptyGraphs) {
  EXPECT_EQ(predict_lanes(Graph{}).count, 0);
  EXPECT_THAT(predict_lanes(graph_of({{2}, {}, {1}})).of, ElementsAre(0, 0, 0));
}

TEST(LaneModel, RefusesACycle) { EXPECT_THROW(predict_lanes(graph_of({{}, {2}, {1}})), InputError); }

// This is why reordering cannot make two nodes that wait for each other share a lane.
TEST(LaneModel, NeverPutsUnorderedNodesOnOneLane) {
  std::mt19937 random(4);
  for (int round = 0; round < 300; ++round) {
    const Graph graph = random_capture(random);
    const auto reaches = reachability(graph);
    const Lanes lanes = predict_lanes(graph);
    for (std::size_t later = 0; later < graph.nodes.size(); ++later) {
      for (std::size_t earlier = 0; earlier < later; ++earlier) {
        ASSERT_TRUE(lanes.of[earlier] != lanes.of[later] || reaches[earlier][later]) << "round " << round;
      }
    }
  }
}

}  // namespace
}  // namespace inlane::testing
