#include "passes/diff/node_changes.hpp"

#include <algorithm>
#include <set>

#include "capture/support/format.hpp"

namespace inlane {
namespace {

std::string text_of(const std::array<std::uint32_t, 3>& dimensions) {
  std::string text = std::to_string(dimensions[0]);
  for (std::size_t i = 1; i < 3 && (dimensions[2] != 1 || dimensions.at(i) != 1); ++i) {
    text += fmt::format("x{}", dimensions.at(i));
  }
  return text;
}

std::string text_of(std::integral auto number) { return std::to_string(number); }

void compare_field(const std::string& what, const auto& a, const auto& b, std::vector<std::string>& changes) {
  if (a != b) {
    changes.push_back(what + " " + text_of(a) + " -> " + text_of(b));
  }
}

void compare_attributes(const Work& a, const Work& b, bool all, std::vector<std::string>& changes) {
  std::set<std::string> names = {"access_policy_bytes", "cooperative",
                                 "priority"};  // those that a dump shows
  for (const Work* work : all ? std::vector{&a, &b} : std::vector<const Work*>()) {
    std::ranges::transform(work->attributes, std::inserter(names, names.end()),
                           [](const auto& entry) { return entry.first; });
  }
  names.erase(kPtxVersion);  // it is only read behind a programmatic edge
  names.erase(kHeadStart);   // it belongs to a move
  for (const std::string& name : names) {
    const auto value = [&](const Work& work) {
      return work.attributes.contains(name) ? work.attributes.at(name) : 0;
    };
    compare_field(name, value(a), value(b), changes);
  }
}

// Addresses differ from run to run, but whether there is one does not. Structs hold too many stale ones to
// tell.
void compare_pointers(const Work& own, const Work& other, bool is_earlier,
                      std::vector<std::string>& changes) {
  std::set<std::uint32_t> said;
  for (const Access& access : own.accesses) {
    if (access.trust != Trust::kSure || !access.argument ||
        std::ranges::count(other.accesses, access.argument, &Access::argument) > 0 ||
        !said.insert(*access.argument).second) {
      continue;
    }
    const bool typed = access.direction != Direction::kUnknown;
    const std::array words = typed ? std::array{" became null", " is no longer null"}
                                   : std::array{" no longer points to a buffer", " now points to a buffer"};
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): checked above
    changes.push_back(fmt::format("argument {}{}", *access.argument, words.at(is_earlier ? 0 : 1)));
  }
}

}  // namespace

std::vector<std::string> changes_between(const Work& a, const Work& b, const std::array<Origin, 2>& origins) {
  const auto traces = std::ranges::count(origins, Origin::kTrace);
  const bool captured = std::ranges::count(origins, Origin::kCapture) == 2;
  std::vector<std::string> changes;
  if (a.grid[0] != 0 && b.grid[0] != 0) {
    compare_field("grid", a.grid, b.grid, changes);
    compare_field("block", a.block, b.block, changes);
    if (traces != 1) {  // a trace adds static shared memory
      compare_field("shared memory", a.shared_bytes, b.shared_bytes, changes);
    }
    if (traces == 0) {
      compare_attributes(a, b, captured, changes);
    }
  }
  if (a.bytes != 0 && b.bytes != 0) {
    compare_field("bytes", a.bytes, b.bytes, changes);
  }
  if (!a.label.empty() && !b.label.empty() && a.label != b.label) {
    changes.emplace_back("it has another label");
  }
  if (captured) {
    compare_pointers(a, b, true, changes);
    compare_pointers(b, a, false, changes);
  }
  return changes;
}

}  // namespace inlane
