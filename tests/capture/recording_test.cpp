#include "capture/recording/recording.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <iterator>

#include "capture/recording/recording_file.hpp"
#include "capture/support/error.hpp"
#include "passes/pipeline/pipeline.hpp"
#include "tests/support/captures.hpp"

namespace inlane::testing {
namespace {

namespace fs = std::filesystem;

TEST(Recording, SurvivesARoundTrip) {
  std::mt19937 random(2);
  for (std::uint32_t round = 0; round < 100; ++round) {
    Recording recording{{3, 77, round, "a \"label\"\n<b>", "a GPU", 13000}};
    recording.before = random_capture(random);
    Work& work = recording.before.nodes[0].work;
    work.grid = {1, 2, 3};
    work.block = {4, 5, 6};
    work.shared_bytes = 7;
    work.bytes = 1ULL << 40U;
    work.attributes = {{"priority", -2}};
    if (round % 2 == 0) {
      recording.before = nested(recording.before);
    }
    run_pipeline(parse_pipeline(""), recording);
    ASSERT_EQ(recording_from_json(to_json(recording)), recording) << "round " << round;
  }
}

TEST(Recording, EveryKindOfNodeHasItsOwnName) {
  for (int kind = 0; kind <= static_cast<int>(NodeKind::kUnknown); ++kind) {
    EXPECT_EQ(kind_named(kind_name(static_cast<NodeKind>(kind))), static_cast<NodeKind>(kind));
  }
}

TEST(Recording, ALabelThatIsNotUtf8IsStillWritten) {
  EXPECT_EQ(recording_from_json(to_json(Recording{{.label = "a\xff"}})).source.label, "a\uFFFD");
}

TEST(Recording, EveryTruncationIsAnInputError) {
  const std::string text = to_json(Recording{.before = layered(1, true)});
  for (std::size_t size = 0; size + 1 < text.size(); ++size) {
    ASSERT_THROW(recording_from_json(text.substr(0, size)), InputError) << size << " bytes";
  }
}

TEST(Recording, TooDeepNestingIsRefused) {
  Graph graph;
  for (int depth = 0; depth < kMaxNesting; ++depth) {
    graph = nested(graph);
  }
  EXPECT_EQ(recording_from_json(to_json(Recording{.before = graph})).before, graph);
  EXPECT_THROW(recording_from_json(to_json(Recording{.before = nested(graph)})), InputError);
}

TEST(RecordingFile, NeverReplacesAFileAndLeavesNothingElse) {
  const fs::path folder = fs::path(::testing::TempDir()) / ("inlane-" + std::to_string(getpid()));
  const Recording recording{{.rank = 2, .pid = 77, .number = 3}};
  EXPECT_EQ(save_in(recording, folder).filename(), "rank2-pid77-graph0003.json");
  EXPECT_EQ(save_in(recording, folder).filename(), "rank2-pid77-graph0003-2.json");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 2);
  std::ifstream file(folder / "rank2-pid77-graph0003-2.json");
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(file), {}), to_json(recording));
  fs::remove_all(folder);
}

}  // namespace
}  // namespace inlane::testing
