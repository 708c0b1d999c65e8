#include "capture/support/handle_map.hpp"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <random>

namespace inlane {
namespace {

TEST(HandleMap, AgreesWithAnOrderedMap) {
  const std::array<char, 300> objects{};
  std::mt19937 random(4);
  HandleMap<const char*, int> tested;
  std::map<const char*, int> model;
  for (int step = 0; step < 5000; ++step) {
    const char* key = &objects.at(random() % objects.size());
    const int* found = tested.find(key);
    ASSERT_EQ(found == nullptr ? -1 : *found, model.contains(key) ? model.at(key) : -1);
    if (random() % 3 == 0) {
      ASSERT_EQ(tested.erase(key), model.erase(key) == 1);
    } else {
      ASSERT_EQ(tested.emplace(key, step), model.emplace(key, step).second);
    }
  }
  auto entries = tested.entries();
  EXPECT_EQ((std::map<const char*, int>(entries.begin(), entries.end())), model);
  EXPECT_FALSE(tested.contains(nullptr));
  EXPECT_THROW(static_cast<void>(tested.at(nullptr)), std::out_of_range);
}

}  // namespace
}  // namespace inlane
