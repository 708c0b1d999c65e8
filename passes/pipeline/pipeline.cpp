#include "passes/pipeline/pipeline.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <string>
#include <utility>

#include "capture/support/error.hpp"
#include "capture/support/format.hpp"
#include "capture/support/text.hpp"
#include "passes/model/editability.hpp"

namespace inlane {
namespace {

Pass pass_named(std::string_view word) {
  const std::string_view name = word.substr(0, word.find('='));
  const auto known = std::ranges::find(registry(), name, &Pass::name);
  if (known == registry().end()) {
    std::string names;
    for (const Pass& pass : registry()) {
      names += (names.empty() ? "" : ", ") + std::string(pass.name);
    }
    throw InputError(
        fmt::format("there is no pass \"{}\"; choose from {}, or none by itself", printable(name), names));
  }
  Pass pass = *known;
  if (name != word) {
    const auto [end, error] =
        std::from_chars(word.begin() + name.size() + 1, word.end(), pass.seed.emplace());
    if (!pass.takes_seed || error != std::errc() || end != word.end()) {
      throw InputError(
          fmt::format("in \"{}\", {}", printable(word),
                      pass.takes_seed ? "the seed must be a whole number" : "the pass takes no seed"));
    }
  }
  return pass;
}

std::optional<std::string> obstacle_to(const Pass& pass, const Graph& graph,
                                       const std::optional<std::string>& why_no_clone) {
  if (pass.licence == Licence::kLink) {
    return why_not_editable(graph);
  }
  return why_no_clone ? why_no_clone : why_not_clonable(graph);
}

void run_pass(const Pass& pass, Recording& recording, std::optional<LaneCounts>& lanes) {
  if (std::optional<Graph> result = pass.rewrite(recording.result(), pass.seed)) {
    lanes.reset();
    switch (pass.licence) {
      case Licence::kLink: lanes = verify_links(recording.result(), *result); break;
      case Licence::kReorder: lanes = verify_order(recording.result(), *result); break;
      case Licence::kAddOrder: verify_added_order(recording.result(), *result); break;
      case Licence::kFill: verify_fills(recording.result(), *result); break;
    }
    lanes = recording.after ? std::nullopt : lanes;
    recording.after = std::move(result);
    recording.outcome = Outcome::kRewritten;
  }
}

}  // namespace

std::vector<Pass> parse_pipeline(std::string_view list) {
  const std::vector<std::string> words = split_list(list);
  if (words == std::vector<std::string>{"none"}) {
    return {};
  }
  const auto adjusts = [](const std::string& word) { return word.starts_with('+') || word.starts_with('-'); };
  std::map<std::string_view, Pass> chosen;
  if (std::ranges::all_of(words, adjusts)) {
    for (const Pass& pass : registry()) {
      if (pass.on_by_default) {
        chosen.emplace(pass.name, pass);
      }
    }
  }
  for (const std::string& word : words) {
    const Pass pass = pass_named(std::string_view(word).substr(adjusts(word) ? 1 : 0));
    if (word.starts_with('-')) {
      chosen.erase(pass.name);
    } else {
      chosen.insert_or_assign(pass.name, pass);
    }
  }
  for (const Pass& pass : registry()) {
    if (chosen.contains(pass.name)) {
      chosen.erase(pass.switches_off);
    }
  }
  std::vector<Pass> passes;
  for (const Pass& pass : registry()) {
    if (chosen.contains(pass.name)) {
      passes.push_back(chosen.at(pass.name));
    }
  }
  return passes;
}

void pass_through(Recording& recording, std::string reason) {
  recording.outcome = Outcome::kPassedThrough;
  recording.reason = std::move(reason);
  recording.after.reset();
}

std::optional<LaneCounts> run_pipeline(std::span<const Pass> passes, Recording& recording,
                                       const std::optional<std::string>& why_no_clone) {
  if (recording.source.origin == Origin::kTrace) {
    throw InputError("a trace has no edges, so no pass can run on it; use a recording or a DOT dump");
  }
  if (recording.outcome == Outcome::kNoGraph) {
    return std::nullopt;
  }
  recording.outcome = Outcome::kUnchanged;
  recording.reason.clear();
  recording.after.reset();
  recording.passes.clear();
  for (const Pass& pass : passes) {
    recording.passes.push_back(std::string(pass.name) + (pass.seed ? "=" + std::to_string(*pass.seed) : ""));
  }
  std::optional<LaneCounts> lanes;
  for (const Pass& pass : passes) {
    if (pass.rewrite == nullptr || (pass.only_for_strays && recording.before.strays.empty())) {
      continue;
    }
    try {
      if (const std::optional<std::string> obstacle = obstacle_to(pass, recording.before, why_no_clone);
          !obstacle) {
        run_pass(pass, recording, lanes);
      } else if (pass.rewrite(recording.before, pass.seed)) {
        recording.reason = *obstacle;
      }
    } catch (const Declined& declined) {
      pass_through(recording, fmt::format("{} cannot run: {}", pass.name, declined.what()));
      return std::nullopt;
    } catch (const std::exception& error) {
      const bool stopped = dynamic_cast<const VerifierError*>(&error) != nullptr;
      pass_through(recording, (stopped ? "the verifier stopped pass " : "there was a fault in pass ") +
                                  std::string(pass.name) + ": " + error.what());
      return std::nullopt;
    }
  }
  if (!recording.after && !recording.reason.empty()) {
    recording.outcome = Outcome::kPassedThrough;
  }
  return lanes;
}

}  // namespace inlane
