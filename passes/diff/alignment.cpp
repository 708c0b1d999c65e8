#include "passes/diff/alignment.hpp"

#include <algorithm>
#include <unordered_set>

namespace inlane {
namespace {

using Items = std::span<const std::uint64_t>;
using Point = std::pair<std::size_t, std::size_t>;

constexpr std::size_t kMostEdits = 1000;

// A path that has skipped some items, as far as it gets before the next.
struct Path {
  Point end{};
  std::size_t run = 0;  // of equal items, up to the end
  bool skipped_a = false;
  bool exists = false;
};

// `rounds[edits][i]` has skipped i items of a, and edits - i of b.
using Rounds = std::vector<std::vector<Path>>;

Path extend(const Rounds& rounds, std::size_t i, Items a, Items b) {
  Path path{.exists = rounds.empty()};
  if (!rounds.empty()) {
    const std::vector<Path>& last = rounds.back();
    if (i < last.size() && last[i].exists && last[i].end.second < b.size()) {
      path = {{last[i].end.first, last[i].end.second + 1}, 0, false, true};
    }
    if (i > 0 && last[i - 1].exists && last[i - 1].end.first < a.size() &&
        (!path.exists || last[i - 1].end.first >= path.end.first)) {
      path = {{last[i - 1].end.first + 1, last[i - 1].end.second}, 0, true, true};
    }
  }
  for (auto& [x, y] = path.end; path.exists && x < a.size() && y < b.size() && a[x] == b[y]; ++x, ++y) {
    ++path.run;
  }
  return path;
}

// Returns how far it got.
Point align_start(Items a, Items b, std::vector<Point>& pairs) {
  Rounds rounds;
  std::size_t best = 0;
  while (rounds.empty() ||
         (rounds.size() <= kMostEdits && rounds.back()[best].end != Point(a.size(), b.size()))) {
    std::vector<Path> round(rounds.size() + 1);
    for (std::size_t i = 0; i < round.size(); ++i) {
      round[i] = extend(rounds, i, a, b);
    }
    const auto progress = [](const Path& path) { return path.end.first + path.end.second; };
    best = static_cast<std::size_t>(std::ranges::max_element(round, {}, progress) - round.begin());
    rounds.push_back(std::move(round));
  }
  const Point reached = rounds.back()[best].end;
  for (; !rounds.empty(); rounds.pop_back()) {
    const Path& path = rounds.back()[best];
    for (std::size_t back = 1; back <= path.run; ++back) {
      pairs.emplace_back(path.end.first - back, path.end.second - back);
    }
    best -= path.skipped_a ? 1 : 0;
  }
  std::ranges::reverse(pairs);
  return reached;
}

// Items that the other list lacks would only use up edits.
std::pair<std::vector<std::uint64_t>, std::vector<std::size_t>> shared_with(Items own, Items other) {
  const std::unordered_set<std::uint64_t> known(other.begin(), other.end());
  std::pair<std::vector<std::uint64_t>, std::vector<std::size_t>> kept;
  for (std::size_t i = 0; i < own.size(); ++i) {
    if (known.contains(own[i])) {
      kept.first.push_back(own[i]);
      kept.second.push_back(i);
    }
  }
  return kept;
}

}  // namespace

std::vector<Point> align(Items a, Items b) {
  const auto [a_items, a_places] = shared_with(a, b);
  const auto [b_items, b_places] = shared_with(b, a);
  std::vector<Point> result;
  for (Point done; done.first < a_items.size() && done.second < b_items.size();) {
    std::vector<Point> pairs;
    const Point reached =
        align_start(Items(a_items).subspan(done.first), Items(b_items).subspan(done.second), pairs);
    for (const auto& [x, y] : pairs) {
      result.emplace_back(a_places[done.first + x], b_places[done.second + y]);
    }
    done = {done.first + reached.first, done.second + reached.second};
  }
  return result;
}

}  // namespace inlane
