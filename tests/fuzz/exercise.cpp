#include "tests/fuzz/exercise.hpp"

#include <cstdlib>
#include <iostream>

#include "capture/recording/phrases.hpp"
#include "passes/checks/checks.hpp"
#include "passes/checks/lane_openers.hpp"
#include "passes/diff/diff.hpp"
#include "passes/pipeline/overview.hpp"
#include "passes/pipeline/pipeline.hpp"

namespace inlane::fuzz {

void require(bool holds, std::string_view expectation, std::string_view detail) {
  if (!holds) {
    std::cerr << "expected that " << expectation << ": " << detail << "\n";
    std::abort();
  }
}

void describe(const Recording& recording) {
  const Graph flat = inlined(recording.result());
  const Lanes lanes = lanes_of(flat);
  require(lanes.of.size() == flat.nodes.size(), "each node has a lane");
  for (const Node& node : flat.nodes) {
    name_of(node.work);
    summary_of(site_of(flat, node.work));
  }
  for (const Finding& finding : recording.findings) {
    require(!message_of(finding, where_in(recording.source)).empty(), "a finding has a message");
  }
  if (recording.source.origin != Origin::kTrace) {
    require(overview_of(recording.result()).width <= flat.nodes.size(), "the width is at most the nodes");
    early_branches(flat);
    culprits_in(flat, lanes);
  }
  if (recording.after) {
    diff(recording.before, recording.source.origin, *recording.after, recording.source.origin);
  }
}

void optimize(Recording recording, std::span<const Pass> passes) {
  run_pipeline(passes, recording);
  const std::string& reason = recording.reason;
  require(recording.outcome == Outcome::kNoGraph ||
              !(reason.starts_with("the verifier") || reason.starts_with("there was a fault")),
          "no pass fails", reason);
  run_checks(recording);
  describe(recording);
  const std::string text = to_json(recording);
  require(to_json(recording_from_json(text)) == text, "a recording reads back as it was written", text);
}

}  // namespace inlane::fuzz
