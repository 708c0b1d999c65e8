#include "passes/pipeline.hpp"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "capture/dag.hpp"
#include "capture/error.hpp"
#include "capture/text.hpp"
#include "passes/lane_model.hpp"
#include "passes/verifier.hpp"

namespace inlane {
namespace {

std::string_view known_name(std::string_view name) {
  std::string names;
  for (const Pass& pass : registry()) {
    if (pass.name == name) {
      return name;
    }
    names += (names.empty() ? "" : ", ") + std::string(pass.name);
  }
  throw InputError("there is no pass \"" + printable(name) + "\"; choose from " + names +
                   ", or none by itself");
}

// The driver refuses to clone these graphs, and the program's own graph is never edited.
std::optional<std::string> why_not_editable(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    switch (node.work.kind) {
      case NodeKind::kAlloc:
      case NodeKind::kFree: return "it has allocation nodes, so the driver cannot clone it";
      case NodeKind::kConditional: return "it has a conditional node, so the driver cannot clone it";
      case NodeKind::kUnknown: return "it has a kind of node that this inlane does not know";
      default: break;
    }
    if (node.work.attributes.contains(kDeviceUpdatable)) {
      return "it has a device-updatable node, so the driver cannot clone it";
    }
    for (const Graph& body : node.bodies) {
      if (auto reason = why_not_editable(body)) {
        return reason;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Pass> parse_pipeline(std::string_view list) {
  const std::vector<std::string> words = split_list(list);
  if (words == std::vector<std::string>{"none"}) {
    return {};
  }
  const auto adjusts = [](const std::string& word) { return word.starts_with('+') || word.starts_with('-'); };
  std::set<std::string_view> chosen;
  if (std::ranges::all_of(words, adjusts)) {
    for (const Pass& pass : registry()) {
      if (pass.on_by_default) {
        chosen.insert(pass.name);
      }
    }
  }
  for (const std::string& word : words) {
    const std::string_view name = known_name(std::string_view(word).substr(adjusts(word) ? 1 : 0));
    if (word.starts_with('-')) {
      chosen.erase(name);
    } else {
      chosen.insert(name);
    }
  }
  std::vector<Pass> passes;
  std::ranges::copy_if(registry(), std::back_inserter(passes),
                       [&](const Pass& pass) { return chosen.contains(pass.name); });
  return passes;
}

void pass_through(Recording& recording, std::string reason) {
  recording.outcome = Outcome::kPassedThrough;
  recording.reason = std::move(reason);
  recording.after.reset();
}

void run_pipeline(std::span<const Pass> passes, Recording& recording) {
  recording.outcome = Outcome::kUnchanged;
  recording.reason.clear();
  recording.after.reset();
  recording.passes.clear();
  for (const Pass& pass : passes) {
    recording.passes.emplace_back(pass.name);
  }
  if (passes.empty()) {
    return;
  }
  if (auto reason = why_not_editable(recording.before)) {
    if (predict_lanes(recording.before).count > 1) {
      pass_through(recording, *std::move(reason));
    }
    return;
  }
  for (const Pass& pass : passes) {
    try {
      if (std::optional<Graph> result = pass.rewrite(recording.result())) {
        verify(recording.before, *result);
        recording.after = std::move(result);
        recording.outcome = Outcome::kRewritten;
      }
    } catch (const std::exception& error) {
      const bool stopped = dynamic_cast<const VerifierError*>(&error) != nullptr;
      pass_through(recording, (stopped ? "the verifier stopped pass " : "there was a fault in pass ") +
                                  std::string(pass.name) + ": " + error.what());
      return;
    }
  }
}

}  // namespace inlane
