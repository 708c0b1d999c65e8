#include "capture/streams/recorder.hpp"

#include <gmock/gmock.h>

#include "tests/support/captures.hpp"

namespace inlane::testing {
namespace {

// Tells a recorder what the hooks would, while a Capture plays the driver.
class RecorderTest : public ::testing::Test {
 protected:
  Handle handle(NodeIndex node) { return &storage_.at(node); }

  Frontier frontier(StreamIndex stream) {
    Frontier result;
    for (const NodeIndex node : capture_.frontier(stream)) {
      result.push_back(handle(node));
    }
    return result;
  }

  void wait(StreamIndex stream, StreamIndex source, bool record_is_seen = true) {
    if (record_is_seen) {
      recorder_.recorded({source}, this, frontier(source));
    }
    recorder_.reached({stream}, frontier(stream));
    capture_.wait(stream, source);
    recorder_.waited({stream}, this, frontier(stream));
  }

  std::vector<Handle> handles() {
    std::vector<Handle> result;
    result.reserve(capture_.graph.nodes.size());
    for (const Node& node : capture_.graph.nodes) {
      result.push_back(handle(node.id));
    }
    return result;
  }

  CaptureRecord finish() {
    recorder_.reached({0}, frontier(0));
    return recorder_.finish(Dag(capture_.graph), handles());
  }

  Graph annotated(const CaptureRecord& record) {
    Graph graph = without_streams(capture_.graph);
    record.annotate(graph, handles());
    return graph;
  }

  void fork_and_join() {
    capture_.launch(0);
    wait(1, 0);
    capture_.launch(1);
    capture_.launch(0);
    wait(2, 1);
    capture_.launch(2);
    capture_.launch(2);
    wait(1, 2);
    wait(0, 1);
    capture_.launch(0);
  }

  std::array<char, 16> storage_{};
  Capture capture_;
  Recorder recorder_{{0}, storage_.data(), {}};
};

TEST_F(RecorderTest, RecoversStreamsForksAndJoinsThroughAThirdStream) {
  fork_and_join();
  EXPECT_EQ(annotated(finish()), capture_.graph);
}

TEST_F(RecorderTest, DoesNotGuessTheStreamOfWorkJoinedByAnUnseenRecord) {
  capture_.launch(0);
  wait(1, 0);
  capture_.launch(1);
  wait(0, 1, false);
  capture_.launch(0);
  const Graph graph = annotated(finish());
  EXPECT_EQ(graph.nodes[1].work.stream, std::nullopt);
  EXPECT_EQ(graph.nodes[2].work.stream, 0);
}

TEST_F(RecorderTest, ForgetsADestroyedNode) {
  fork_and_join();
  CaptureRecord record = finish();
  record.forget(handle(0));
  const Graph graph = annotated(record);
  EXPECT_EQ(graph.nodes[0].work.stream, std::nullopt);
  EXPECT_THAT(graph.waits[0].nodes, ::testing::IsEmpty());
}

TEST_F(RecorderTest, KnowsTheContextOnlyIfAllStreamsShareIt) {
  recorder_.uses_context(storage_.data());
  EXPECT_EQ(finish().context, storage_.data());
  recorder_.uses_context(&capture_);
  recorder_.uses_context(storage_.data());
  EXPECT_EQ(finish().context, nullptr);
}

}  // namespace
}  // namespace inlane::testing
