#include "plugin/lifecycle/races_to_prove.hpp"

#include <algorithm>

#include "capture/kernels/pytorch.hpp"
#include "capture/support/format.hpp"
#include "capture/support/text.hpp"
#include "passes/model/editability.hpp"
#include "plugin/rewrite/rewriter.hpp"

namespace inlane {
namespace {

// Outside the pool, the closed kernels of an operator that changes no argument only have weights and
// workspaces.
bool may_change(const Work& work, const Access& access) {
  const Use use = access.cautious_use();
  if (use == Use::kUnknown && !access.buffer.pooled && pytorch::changes_no_argument(work.op)) {
    return false;
  }
  return access.buffer.size != 0 && use != Use::kRead && use != Use::kNone &&
         access.evidence != Evidence::kCublasWorkspace;
}

void add_buffers(Memory& memory, const Graph& graph, RaceToProve& race) {
  for (const Node& node : graph.nodes) {
    for (const Graph& body : node.bodies) {
      add_buffers(memory, body, race);
    }
    for (const Access& access : node.work.accesses) {
      if (!may_change(node.work, access)) {
        continue;
      }
      race.state.push_back(access.buffer);
      if (memory.is_alive(access)) {
        race.outputs.push_back(access.buffer);
      }
    }
  }
}

}  // namespace

void keep_race_to_prove(Process& state, CUgraphExec executable, CUgraph graph, const Job& job) {
  const Recording& recording = job.recording;
  const auto finding = std::ranges::find_if(recording.findings, [&](const Finding& one) {
    return one.is(kUnorderedAccess) && one.nodes.size() == 2 && one.nodes[0] != one.nodes[1] &&
           std::ranges::any_of(state.settings.prove,
                               [&](const std::string& key) { return matches(key, one.key); });
  });
  if (finding == recording.findings.end()) {
    return;
  }
  state.proofs.with([](Proofs& proofs) { proofs.has_matched = true; });
  if (const auto reason = why_not_clonable(recording.before)) {
    state.log.write_once(LogLevel::kWarn, *reason,
                         fmt::format("cannot replay {}: {}", finding->key, *reason));
    return;
  }
  RaceToProve race{
      rewrite_clone(place_as_read(graph, make_plan(recording.before, recording.before, nullptr))).graph,
      recording.source,
      finding->key,
      {finding->nodes[0], finding->nodes[1]}};
  add_buffers(state.memory, recording.before, race);
  state.proofs.with([&](Proofs& proofs) { proofs.waiting.emplace(executable, std::move(race)); });
}

}  // namespace inlane
