#include "passes/replay_model.hpp"

#include <algorithm>

namespace inlane {
namespace {

using std::chrono::nanoseconds;

constexpr nanoseconds kLaunch{2700};
constexpr nanoseconds kNode{2400};  // with the gap before it
constexpr nanoseconds kGathering{1000};
constexpr nanoseconds kGatheredSiblingDelay{70};
constexpr nanoseconds kWaitForSink{200};

nanoseconds duration_of(DriverView::Role role) {
  if (role == DriverView::Role::kNode) {
    return kNode;
  }
  return role == DriverView::Role::kGatherer ? kGathering : kLadderStep;
}

}  // namespace

nanoseconds predict_replay(const DriverView& view) {
  std::vector<nanoseconds> start(view.vertices.size());
  nanoseconds end{};
  nanoseconds later_waits{};  // the launch stream waits for the sinks one by one, last first
  for (const NodeIndex vertex : view.order) {
    const DriverView::Role role = view.vertices[vertex].role;
    nanoseconds time = start[vertex] + duration_of(role);
    if (view.children(vertex).empty()) {
      end = std::max(end, time + later_waits);
      later_waits += kWaitForSink;
    }
    for (const NodeIndex child : view.children(vertex)) {
      start[child] = std::max(start[child], time);
      time += role == DriverView::Role::kGatherer ? kGatheredSiblingDelay : kSiblingDelay;
    }
  }
  return kLaunch + end;
}

}  // namespace inlane
