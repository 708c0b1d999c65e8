#include "passes/rewrites/memset_kernel.hpp"

#include <gmock/gmock.h>

#include <algorithm>

#include "passes/model/lane_model.hpp"
#include "passes/pipeline/pipeline.hpp"
#include "tests/support/captures.hpp"

namespace inlane::testing {
namespace {

void make_memset(Node& node, std::uint64_t bytes) {
  node.work.kind = NodeKind::kMemset;
  node.work.bytes = bytes;
}

TEST(MemsetKernel, PassesTheVerifierOnRandomCapturesAndKeepsTheirOrdering) {
  std::mt19937 random(11);
  const std::vector<Pass> passes = parse_pipeline("+memset-kernel");
  std::ptrdiff_t fills = 0;
  for (int round = 0; round < 500; ++round) {
    Recording recording{.before = random_capture(random)};
    for (Node& node : recording.before.nodes) {
      if (random() % 6 == 0) {
        make_memset(node, 1 + random() % 5000);
      }
    }
    run_pipeline(passes, recording);
    ASSERT_EQ(recording.reason, "") << round;
    ASSERT_EQ(reachability(recording.result()), reachability(recording.before)) << round;
    ASSERT_EQ(memset_kernel(recording.result()), std::nullopt) << round;
    fills += std::ranges::count_if(recording.result().nodes, is_fill, &Node::work);
  }
  EXPECT_GT(fills, 1000);
}

TEST(MemsetKernel, ByItselfKeepsTheOrderAndSoTheLanes) {
  Graph graph = layered(5, false);
  make_memset(graph.nodes[1], 4);
  const Graph after = memset_kernel(graph).value_or(Graph{});
  EXPECT_TRUE(std::ranges::equal(after.nodes, graph.nodes, {}, &Node::id, &Node::id));
  EXPECT_EQ(predict_lanes(after).count, 3);
}

TEST(MemsetKernel, OnlyItsLicenceCoversAFillAndOnlyOfASmallMemset) {
  Graph graph = graph_of({{}, {0}});
  make_memset(graph.nodes[0], 4096);
  Graph after = memset_kernel(graph).value_or(Graph{});
  const auto refused = ::testing::ThrowsMessage<VerifierError>(::testing::HasSubstr("does different work"));
  EXPECT_NO_THROW(verify_fills(graph, after));
  EXPECT_THAT([&] { verify_order(graph, after); }, refused);
  graph.nodes[0].work.bytes = after.nodes.at(0).work.bytes = 4097;
  EXPECT_THAT([&] { verify_fills(graph, after); }, refused);
}

}  // namespace
}  // namespace inlane::testing
