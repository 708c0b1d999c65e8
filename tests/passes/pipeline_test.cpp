#include "passes/pipeline/pipeline.hpp"

#include <gmock/gmock.h>

#include "capture/support/error.hpp"
#include "tests/support/captures.hpp"

namespace inlane::testing {
namespace {

using ::testing::HasSubstr;

Recording run_on(Graph graph, const std::vector<Pass>& passes = parse_pipeline("")) {
  Recording recording{.before = std::move(graph)};
  run_pipeline(passes, recording);
  return recording;
}

TEST(ParsePipeline, NamesAdjustmentsAndNone) {
  for (const char* list : {"", "link-lanes", " +link-lanes , ", "-link-lanes,+link-lanes"}) {
    EXPECT_THAT(parse_pipeline(list), ::testing::Contains(::testing::Field(&Pass::name, "link-lanes")))
        << list;
  }
  EXPECT_THAT(parse_pipeline("-link-lanes"),
              ::testing::Not(::testing::Contains(::testing::Field(&Pass::name, "link-lanes"))));
  EXPECT_TRUE(parse_pipeline("none").empty());
}

TEST(ParsePipeline, NamesWhatItDoesNotKnow) {
  for (const char* list : {"join_adjacent", "+", "none,link-lanes"}) {
    EXPECT_THAT([&] { parse_pipeline(list); },
                ::testing::ThrowsMessage<InputError>(HasSubstr("choose from scratch-stream")));
  }
}

TEST(Pipeline, TellsTheThreeOutcomesApart) {
  EXPECT_EQ(run_on(layered(2, true)).outcome, Outcome::kRewritten);
  EXPECT_EQ(run_on(layered(2, false)).outcome, Outcome::kUnchanged);
  EXPECT_EQ(run_on(layered(2, true), {}).outcome, Outcome::kUnchanged);
  Graph graph = layered(2, true);
  graph.nodes[0].work.kind = NodeKind::kUnknown;
  const Recording recording = run_on(nested(graph));
  EXPECT_EQ(recording.outcome, Outcome::kPassedThrough);
  EXPECT_THAT(recording.reason, HasSubstr("does not know"));
}

TEST(Pipeline, AGraphThatCannotBeClonedStillGetsItsLinks) {
  Graph graph = layered(4, true);
  graph.nodes[0].work.kind = NodeKind::kAlloc;
  EXPECT_EQ(run_on(graph).reason, "");
  const Recording recording = run_on(graph, parse_pipeline("+join-adjacent"));
  EXPECT_EQ(recording.after, run_on(graph).after);
  EXPECT_EQ(recording.outcome, Outcome::kRewritten);
  EXPECT_THAT(recording.reason, HasSubstr("allocation nodes"));
}

TEST(Pipeline, KeepEdgesLeavesOnlyTheOrderToChange) {
  const Graph graph = layered(4, true);
  EXPECT_EQ(run_on(graph, parse_pipeline("+keep-edges")).outcome, Outcome::kUnchanged);
  EXPECT_EQ(run_on(graph, parse_pipeline("+keep-edges,+join-adjacent")).outcome, Outcome::kRewritten);
}

TEST(Pipeline, AChainIsNotPassedThroughSinceNothingIsLost) {
  Graph chain = graph_of({{}, {0}});
  chain.nodes[0].work.kind = NodeKind::kUnknown;
  EXPECT_EQ(run_on(chain).outcome, Outcome::kUnchanged);
}

TEST(Pipeline, AWrongPassAlsoUndoesTheOnesBeforeIt) {
  const auto drop_node = [](const Graph& graph, Seed) {
    std::optional<Graph> result = graph;
    result->nodes.pop_back();
    return result;
  };
  const Recording recording =
      run_on(layered(2, true), {parse_pipeline("link-lanes")[0],
                                Pass{.name = "drop-node", .rewrite = drop_node, .licence = Licence::kLink}});
  EXPECT_EQ(recording.outcome, Outcome::kPassedThrough);
  EXPECT_EQ(recording.after, std::nullopt);
  EXPECT_THAT(recording.reason, HasSubstr("the verifier stopped pass drop-node"));
}

}  // namespace
}  // namespace inlane::testing
