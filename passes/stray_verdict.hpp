// Decides which strays belong in the graph. Moving a deliberate one there would be a new bug, so it takes
// evidence.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "passes/timeline.hpp"

namespace inlane {

enum class Evidence : std::uint8_t {
  kNone,
  kRewrite,        // strays rewrite its buffer between the graph's uses of it
  kReadsCaptured,  // it reads what the graph wrote
  kDeclared,
};

struct Verdict {
  Evidence evidence = Evidence::kNone;
  std::string refusal{};                   // why it stays out in spite of the evidence
  std::optional<Access> subject{};         // the buffer that ties it to the graph
  std::optional<Timeline::Use> partner{};  // who uses that next, or else who wrote it
  std::optional<StreamIndex> stream{};     // where it belongs

  [[nodiscard]] bool moves() const { return evidence != Evidence::kNone && refusal.empty(); }
};

// One for each stray.
std::vector<Verdict> judge_strays(const Graph& graph, const Timeline& timeline);

}  // namespace inlane
