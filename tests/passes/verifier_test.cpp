#include "passes/pipeline/verifier.hpp"

#include <gmock/gmock.h>

#include <algorithm>

#include "passes/rewrites/join_adjacent.hpp"
#include "passes/rewrites/link_lanes.hpp"
#include "tests/support/captures.hpp"

namespace inlane::testing {
namespace {

// Each test spoils a good rewrite in one way.
template <std::optional<Graph> (*Rewrite)(const Graph&), LaneCounts (*Verify)(const Graph&, const Graph&)>
class VerifierTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NO_THROW(Verify(before_, after_)); }

  Node& node(NodeIndex id) { return *std::ranges::find(after_.nodes, id, &Node::id); }
  Node& join() {
    return *std::ranges::find_if(after_.nodes, [](const Node& each) { return each.parents.size() > 1; });
  }

  void expect_refusal(const char* words) {
    EXPECT_THAT([&] { Verify(before_, after_); },
                ::testing::ThrowsMessage<VerifierError>(::testing::HasSubstr(words)));
  }

  Graph before_ = layered(3, true);
  Graph after_ = Rewrite(before_).value_or(Graph{});
};

using LinkVerifier = VerifierTest<link_lanes, verify_links>;
using OrderVerifier = VerifierTest<join_adjacent, verify_order>;

TEST_F(LinkVerifier, LostNode) {
  after_.nodes.pop_back();
  expect_refusal("had 57 nodes and now has 56");
}

TEST_F(OrderVerifier, RepeatedNode) {
  after_.nodes[1] = after_.nodes[0];
  expect_refusal("repeated");
}

TEST_F(LinkVerifier, ChangedAttribute) {
  node(1).work.attributes["priority"] = -1;
  expect_refusal("node 1 does different work");
}

TEST_F(LinkVerifier, LostEdge) {
  join().parents.clear();
  expect_refusal("no longer waits");
}

TEST_F(LinkVerifier, AddedEdge) {
  node(3).parents.push_back({static_cast<NodeIndex>(&node(1) - after_.nodes.data())});
  expect_refusal("node 3 has a new parent that it did not wait for");
}

TEST_F(LinkVerifier, AddedEdgeThatOnlyAProgrammaticOneImplies) {
  before_ = graph_of({{}, {0}, {1}});
  after_ = graph_of({{}, {0}, {1, 0}});
  before_.nodes[1].parents[0].data = after_.nodes[1].parents[0].data = {1, 0, 1};
  expect_refusal("node 2 has a new parent");
  std::swap(before_, after_);
  expect_refusal("node 2 no longer waits");
}

TEST_F(LinkVerifier, DroppedEdgeThatOnlyAMemsetImplies) {
  before_ = graph_of({{}, {0}, {1, 0}});
  after_ = graph_of({{}, {0}, {1}});
  before_.nodes[1].work.kind = after_.nodes[1].work.kind = NodeKind::kMemset;
  expect_refusal("node 2 no longer waits");
}

TEST_F(LinkVerifier, EdgeFromNowhere) {
  join().parents[0].from = 1000;
  expect_refusal("does not exist");
}

TEST_F(LinkVerifier, SwappedParentsBesideAProgrammaticEdge) {
  before_.nodes[join().id].parents[0].data = join().parents[0].data = {1, 0, 1};
  std::ranges::reverse(join().parents);
  expect_refusal("has a programmatic edge, and its parents changed");
}

TEST_F(LinkVerifier, FullEdgeMadeProgrammatic) {
  join().parents[0].data = {1, 0, 1};
  expect_refusal("has a programmatic edge, and its parents changed");
}

TEST_F(OrderVerifier, FixedNodeCreatedAgain) {
  before_.nodes[1].work.fixed = node(1).work.fixed = true;
  expect_refusal("node 1 is fixed");
}

TEST_F(OrderVerifier, WaitingNodesSwapped) {
  for (const NodeIndex id : {1U, 3U}) {
    before_.nodes[id].work.may_wait = node(id).work.may_wait = true;
  }
  expect_refusal("may wait on another GPU");
}

TEST_F(OrderVerifier, EventRecordMovedBehindItsWait) {
  before_.nodes[1].work.kind = node(1).work.kind = NodeKind::kEventRecord;
  before_.nodes[3].work.kind = node(3).work.kind = NodeKind::kEventWait;
  expect_refusal("node 1 names an event");
}

TEST_F(OrderVerifier, ChangedEdge) {
  std::ranges::reverse(join().parents);
  expect_refusal("has other parents");
}

TEST_F(OrderVerifier, ChangedAttribute) {
  node(1).work.attributes = {{kHeadStart, 1}, {"cooperative", 1}};
  expect_refusal("node 1 does different work");
}

TEST_F(LinkVerifier, NewOrder) {
  after_ = join_adjacent(before_).value_or(Graph{});
  expect_refusal("changed places");
}

TEST_F(LinkVerifier, DroppedEdgeBesideAnAllocation) {
  before_ = graph_of({{}, {0}, {1, 0}});
  after_ = graph_of({{}, {0}, {1}});
  before_.nodes[0].work.kind = after_.nodes[0].work.kind = NodeKind::kAlloc;
  expect_refusal("node 2 lost an edge");
}

TEST_F(OrderVerifier, SinksSwapped) {
  before_ = graph_of({{}, {0}, {0}});
  after_ = reordered(before_, Order{0, 2, 1});
  expect_refusal("one of several sinks");
}

TEST_F(LinkVerifier, FaultInAChildGraph) {
  join().parents.clear();
  before_ = nested(before_);
  after_ = nested(after_);
  expect_refusal("no longer waits");
}

TEST_F(LinkVerifier, NoGain) {
  after_ = before_;
  expect_refusal("from 10 to 10 predicted lanes");
}

}  // namespace
}  // namespace inlane::testing
