#include "capture/streams/eager_order.hpp"

#include <gtest/gtest.h>

namespace inlane::testing {
namespace {

constexpr EagerStream kDefault{{1}, nullptr, StreamKind::kLegacy};
constexpr EagerStream kSide{{100}};

std::vector<Hazard> touch(EagerOrder& order, const EagerStream& stream, Direction direction,
                          std::uintptr_t thread = 1) {
  const Access access{.address = 4096, .direction = direction, .exact = true};
  return order.submit(std::make_shared<EagerWork>(EagerWork{{.accesses = {access}}, stream, thread})).hazards;
}

TEST(EagerOrder, ARewriteBetweenReadsIsScratch) {
  EagerOrder order;
  EXPECT_TRUE(touch(order, kDefault, Direction::kWrite).empty());
  EXPECT_FALSE(touch(order, kSide, Direction::kRead).at(0).is_scratch);
  EXPECT_TRUE(touch(order, kDefault, Direction::kWrite).at(0).is_scratch);
}

// PyTorch fills a generator's seed like this, on the capturing stream and then before each replay.
TEST(EagerOrder, WritesFromBothSidesAreNoScratch) {
  EagerOrder order;
  touch(order, kDefault, Direction::kWrite);
  touch(order, kSide, Direction::kWrite);
  EXPECT_FALSE(touch(order, kDefault, Direction::kWrite).at(0).is_scratch);
}

TEST(EagerOrder, AnEventOnlyCoversWhatCameBeforeIt) {
  for (const bool in_time : {true, false}) {
    EagerOrder order;
    order.recorded(kDefault, &order);
    touch(order, kDefault, Direction::kWrite);
    if (in_time) {
      order.recorded(kDefault, &order);
    }
    order.waited(kSide, &order);
    EXPECT_EQ(touch(order, kSide, Direction::kRead).empty(), in_time);
  }
}

TEST(EagerOrder, ThreadsAreLeftToThemselves) {
  EagerOrder order;
  touch(order, kDefault, Direction::kWrite, 2);
  EXPECT_TRUE(touch(order, kSide, Direction::kRead).empty());
}

}  // namespace
}  // namespace inlane::testing
