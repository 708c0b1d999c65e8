#include <algorithm>
#include <map>

#include "passes/checks.hpp"
#include "passes/registry.hpp"
#include "passes/stray_verdict.hpp"
#include "passes/words.hpp"

namespace inlane {
namespace {

std::string what_happened(const Stray& stray) {
  return name_of(stray.work) + " was " +
         (stray.work.kind == NodeKind::kKernel ? "launched on " : "sent to ") + name_of(stray.stream) +
         (stray.other_thread ? " by another thread" : "") +
         (stray.held_back ? ", which ends a capture on a blocking stream." : ", so the graph lacked it.");
}

std::string evidence_of(Evidence evidence) {
  switch (evidence) {
    case Evidence::kRewrite: return "Strays rewrite that buffer between the graph's uses of it.";
    case Evidence::kReadsCaptured: return "It reads what the graph computes.";
    case Evidence::kDeclared: return "It was declared as scratch.";
    default: return "Nothing shows that it belongs in the graph: it may be one-time initialisation.";
  }
}

std::string why_not_repaired(const Recording& recording, const Verdict& verdict) {
  if (!verdict.refusal.empty()) {
    return verdict.refusal;
  }
  if (!recording.reason.empty()) {
    return recording.reason;
  }
  const bool ran = std::ranges::count(recording.passes, kScratchStream) > 0;
  return ran ? "another stray of the capture could not be" : "the pass scratch-stream is off";
}

std::string fix_for(const Recording& recording, const Verdict& verdict, std::optional<NodeIndex> added) {
  const std::string source = "To fix the source, pass the capturing stream to the call";
  if (added) {
    return "Added it as node " + std::to_string(*added) + ". " + source + ".";
  }
  if (verdict.evidence == Evidence::kNone) {
    return "Left it alone. If every replay needs it, pass it the capturing stream or declare it as scratch; "
           "if not, move it out of the capture.";
  }
  return "It was not moved: " + why_not_repaired(recording, verdict) + ". " + source + ".";
}

void describe_partner(const Graph& graph, const Timeline& timeline, const Verdict& verdict,
                      Finding& finding) {
  if (!verdict.partner || !verdict.subject) {
    return;
  }
  const Timeline::Step& step = timeline.steps()[verdict.partner->step];
  const std::string use = " " + verb_of(*verdict.partner->access) + " its " + buffer_of(*verdict.subject) +
                          argument_of(*verdict.subject);
  if (step.is_stray) {
    finding.lines.push_back(name_of(graph.strays[step.index].work) + ", another stray," + use + ".");
    return;
  }
  const Work& work = graph.nodes[step.index].work;
  finding.nodes = {step.index};
  finding.lines.push_back(
      name_of(work, step.index) + use +
      (work.stream.value_or(0) == 0 ? " on the capturing stream." : " on a side stream."));
}

}  // namespace

std::vector<Finding> check_strays(const Recording& recording) {
  const Graph& graph = recording.before;
  std::vector<Finding> findings;
  if (graph.strays.empty()) {
    return findings;
  }
  std::vector<std::optional<NodeIndex>> added(graph.strays.size());
  for (const Node& node : recording.result().nodes) {
    if (node.stray && *node.stray < added.size()) {
      added[*node.stray] = node.id;
    }
  }
  const Timeline timeline(graph);
  const std::vector<Verdict> verdicts = judge_strays(graph, timeline);
  for (std::size_t i = 0; i < verdicts.size(); ++i) {
    const Stray& stray = graph.strays[i];
    const bool belongs = verdicts[i].evidence != Evidence::kNone;
    if (stray.other_thread && !belongs) {
      continue;
    }
    Finding finding{"stray-work", "stray-work:" + key_of(stray.work), belongs || stray.held_back,
                    added[i].has_value()};
    finding.lines = {what_happened(stray)};
    describe_partner(graph, timeline, verdicts[i], finding);
    finding.lines.push_back(evidence_of(verdicts[i].evidence));
    finding.fix = fix_for(recording, verdicts[i], added[i]);
    finding.add_place("called", site_of(graph, stray.work));
    fold_into(findings, std::move(finding));
  }
  return findings;
}

}  // namespace inlane
