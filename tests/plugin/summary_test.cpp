#include "plugin/state/summary.hpp"

#include <gmock/gmock.h>

#include "plugin/state/fast_path.hpp"

namespace inlane {
namespace {

using namespace std::chrono_literals;
using ::testing::Optional;
using ::testing::StartsWith;

constexpr Summary::Clock::time_point kStart{1h};

TEST(Summary, WaitsUntilCapturesGiveWayToReplays) {
  Summary summary;
  for (const Outcome outcome : {Outcome::kRewritten, Outcome::kUnchanged, Outcome::kPassedThrough}) {
    summary.add(outcome, 10, outcome == Outcome::kRewritten ? 2 : 10, kStart);
    EXPECT_EQ(summary.on_launch(kStart), std::nullopt);
  }
  EXPECT_THAT(
      summary.on_launch(kStart),
      Optional(StartsWith("3 graphs seen, 1 rewritten, 1 passed through; lanes 30 -> 22 (predicted)")));
  EXPECT_FALSE(fast_path::is_barred(fast_path::kSummary));
  EXPECT_EQ(summary.on_exit(), std::nullopt);
}

TEST(Summary, ALaunchLongAfterTheLastGraphIsAReplay) {
  Summary summary;
  summary.add(Outcome::kUnchanged, 1, 1, kStart);
  EXPECT_THAT(summary.on_launch(kStart + 2s), Optional(StartsWith("1 graph seen")));
}

TEST(Summary, AProgramThatNeverStopsCapturingGetsFewLinesAndTheLastIsRight) {
  Summary summary;
  int lines = 0;
  for (int second = 0; second < 86400; ++second) {
    const auto now = kStart + second * 1s;
    summary.add(Outcome::kUnchanged, 1, 1, now);
    summary.on_launch(now);
    lines += summary.on_launch(now) ? 1 : 0;
  }
  EXPECT_LE(lines, 15);
  EXPECT_THAT(summary.on_exit(), Optional(StartsWith("86400 graphs seen")));
}

}  // namespace
}  // namespace inlane
