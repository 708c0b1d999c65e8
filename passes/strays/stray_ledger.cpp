#include "passes/strays/stray_ledger.hpp"

#include <algorithm>
#include <utility>

namespace inlane {

std::optional<std::vector<Access>> possible_writes(const Graph& graph, std::span<const Stray> strays) {
  std::set<Location> filled;
  for (const Stray& stray : strays) {
    for (const Access& access : stray.work.accesses) {
      if (access.writes()) {
        filled.insert(location_of(access));
      }
    }
  }
  std::vector<Access> writes;
  for (const Node& node : graph.nodes) {
    const NodeKind kind = node.work.kind;
    if (kind == NodeKind::kConditional || kind == NodeKind::kBatchMemOp || kind == NodeKind::kUnknown) {
      return std::nullopt;
    }
    std::ranges::copy_if(node.work.accesses, std::back_inserter(writes), [&](const Access& access) {
      return access.shows_write() ||
             (access.trusted() && !access.reads() && !filled.contains(location_of(access)));
    });
    for (const Graph& body : node.bodies) {
      const auto within = possible_writes(body, strays);
      if (!within) {
        return std::nullopt;
      }
      writes.insert(writes.end(), within->begin(), within->end());
    }
  }
  return writes;
}

std::vector<StrayLedger::CaptureId> StrayLedger::add(CaptureId id, const Graph& graph) {
  forget(id);
  const Timeline timeline(graph);
  WaitingCapture capture{graph.strays.empty() ? StrayFlow{} : trace_strays(graph, timeline), {}};
  note_other_uses(timeline, capture.flow);

  std::vector<Location> proven_here;
  std::map<CaptureId, std::vector<Location>> proven_earlier;
  for (const auto& [buffer, target] : capture.flow.targets) {
    if (target.fills.empty()) {
      continue;
    }
    if (!proves(buffer, target)) {
      capture.buffers.emplace(buffer, filler_of(target, graph));
      continue;
    }
    join_proof(buffer, id, filler_of(target, graph));
    proven_here.push_back(buffer);
    if (const auto waiting = waiting_buffers_.find(buffer); waiting != waiting_buffers_.end()) {
      for (const CaptureId earlier : waiting->second) {
        proven_earlier[earlier].push_back(buffer);
      }
    }
  }

  std::vector<CaptureId> result;
  for (const auto& [earlier, buffers] : proven_earlier) {
    result.push_back(earlier);
    prove(earlier, waiting_captures_.at(earlier).flow, buffers);
    for (const Location& buffer : buffers) {
      join_proof(buffer, earlier, waiting_captures_.at(earlier).buffers.at(buffer));
      end_wait(earlier, buffer);
    }
  }
  if (!proven_here.empty()) {
    prove(id, capture.flow, proven_here);
  }
  if (!capture.buffers.empty()) {
    for (const auto& [buffer, filler] : capture.buffers) {
      waiting_buffers_[buffer].insert(id);
    }
    waiting_captures_.emplace(id, std::move(capture));
  }
  return result;
}

std::vector<bool> StrayLedger::proven(CaptureId id) const {
  const auto found = proven_strays_.find(id);
  return found == proven_strays_.end() ? std::vector<bool>() : found->second;
}

bool StrayLedger::is_watching() const {
  return !waiting_captures_.empty() ||
         std::ranges::any_of(proofs_, [](const auto& entry) { return !entry.second.is_firm; });
}

// A kernel does not say how far it writes, so it may reach all that lies behind its pointer in a tensor.
std::vector<Location> StrayLedger::within_reach(const Access& access) const {
  Access reach = access;
  if (const Buffer& buffer = access.buffer; access.bytes == 0 && buffer.kind == BufferKind::kTensor &&
                                            access.address < buffer.start + buffer.size) {
    reach.bytes = buffer.start + buffer.size - access.address;
  }
  std::vector<Location> buffers;
  std::ranges::copy(covered_by(reach, proofs_) | std::views::keys, std::back_inserter(buffers));
  return buffers;
}

void StrayLedger::note_eager_work(std::span<const Access> accesses) {
  std::vector<Location> written;
  std::set<Location> closed;
  for (const Access& access : accesses) {
    if (access.trusted()) {
      end_waits(access);
    }
    for (const Location& buffer : within_reach(access)) {
      auto& [captures, writers, is_firm, eager] = proofs_.at(buffer);
      if (!access.shows_write()) {
        eager.is_unread = false;
        eager.closed_uses += !access.reads() && closed.insert(buffer).second ? 1U : 0U;
      } else if (const Footprint footprint = footprint_of(accesses); writers.contains(footprint)) {
        eager.usual_closed_uses =
            eager.expansions.empty() ? 0 : std::max(eager.usual_closed_uses, eager.closed_uses);
        eager.expansions.insert(footprint);
        eager.is_unread = true;
        eager.closed_uses = 0;
      } else {
        written.push_back(buffer);
      }
    }
  }
  withdraw(written);
}

// Anything else that eager work has left in the buffer may be meant for the graph. A whole eager pass leaves
// nothing: it runs every expansion, and the last has consumers like the others.
bool StrayLedger::Proof::holds() const {
  if (eager.is_unread || eager.closed_uses > eager.usual_closed_uses ||
      (!eager.expansions.empty() && eager.expansions.size() < writers.size())) {
    return false;
  }
  // A capture that was dropped loses no value to the one that took its place.
  const auto first =
      std::ranges::find_if(captures, [](const auto& entry) { return entry.second.has_value(); });
  return std::any_of(first, captures.end(),
                     [&](const auto& entry) { return entry.second && entry.second != first->second; });
}

void StrayLedger::note_graph_launch(const std::vector<Access>* writes) {
  stop_waiting();
  std::vector<Location> unfounded;
  for (auto& [buffer, proof] : proofs_) {
    if (writes == nullptr || !proof.holds()) {
      unfounded.push_back(buffer);
    }
    proof.eager = {};
  }
  for (const Access& access : writes == nullptr ? std::span<const Access>() : *writes) {
    std::ranges::copy(within_reach(access), std::back_inserter(unfounded));
  }
  withdraw(unfounded);
}

void StrayLedger::stop_waiting() {
  waits_ended_ += waiting_captures_.size();
  waiting_captures_.clear();
  waiting_buffers_.clear();
}

void StrayLedger::forget(CaptureId id) {
  proven_strays_.erase(id);
  withdrawn_.erase(id);
  for (auto& [buffer, proof] : proofs_) {
    proof.captures.erase(id);
  }
  std::erase_if(proofs_, [](const auto& entry) { return entry.second.captures.empty(); });
  while (may_be_proven(id)) {
    end_wait(id, Location(waiting_captures_.at(id).buffers.begin()->first));
  }
}

StrayLedger::Footprint StrayLedger::footprint_of(std::span<const Access> accesses) {
  Footprint footprint;
  for (const Access& access : accesses) {
    if (access.trusted()) {
      footprint.emplace(location_of(access), access.direction);
    }
  }
  return footprint;
}

StrayLedger::Filler StrayLedger::filler_of(const StrayFlow::Target& target, const Graph& graph) {
  Filler filler{.sources = target.sources, .writers = {}, .is_firm = target.proven || target.declared};
  for (const StrayIndex index : target.writers) {
    const Stray& stray = graph.strays[index];
    filler.writers.push_back(footprint_of(stray.work.accesses));
    filler.is_firm = filler.is_firm || stray.requested || stray.declared;
  }
  return filler;
}

bool StrayLedger::proves(const Location& buffer, const StrayFlow::Target& target) const {
  if (target.proven || proofs_.contains(buffer)) {
    return true;
  }
  const auto waiting = waiting_buffers_.find(buffer);
  if (!target.sources || waiting == waiting_buffers_.end()) {
    return false;
  }
  // The fills that wait for one buffer all have the same sources, if any, or else they would be proven.
  for (const CaptureId earlier : waiting->second) {
    if (const auto& sources = waiting_captures_.at(earlier).buffers.at(buffer).sources) {
      return sources != target.sources;
    }
  }
  return false;
}

void StrayLedger::join_proof(const Location& buffer, CaptureId id, const Filler& filler) {
  Proof& proof = proofs_[buffer];
  proof.captures.emplace(id, filler.sources);
  proof.writers.insert(filler.writers.begin(), filler.writers.end());
  proof.is_firm = proof.is_firm || filler.is_firm;
  proof.eager = {};
}

void StrayLedger::prove(CaptureId id, const StrayFlow& flow, std::span<const Location> buffers) {
  std::vector<bool>& proven = proven_strays_[id];
  proven.resize(flow.strays.size());
  for (const Location& buffer : buffers) {
    for (const StrayIndex stray : flow.targets.at(buffer).fills) {
      proven[stray] = true;
    }
  }
  proven = flow.with_companions(std::move(proven));
}

void StrayLedger::withdraw(std::span<const Location> buffers) {
  for (const Location& buffer : buffers) {
    if (const auto proof = proofs_.find(buffer); proof != proofs_.end() && !proof->second.is_firm) {
      for (const auto& [id, sources] : proof->second.captures) {
        proven_strays_.erase(id);
        withdrawn_.insert(id);
      }
      proofs_.erase(proof);
    }
  }
}

// A buffer is no scratch buffer if a node writes it, if a stray may read it, or if a stray writes it for
// someone outside its capture.
void StrayLedger::note_other_uses(const Timeline& timeline, const StrayFlow& flow) {
  std::vector<Location> used;
  for (const Timeline::Step& step : timeline.steps()) {
    for (const Access& access : step.accesses) {
      const auto target = flow.targets.find(location_of(access));
      const bool is_fill = access.writes() && target != flow.targets.end() && !target->second.fills.empty();
      if (access.trusted() && (step.is_stray ? !is_fill : access.shows_write())) {
        end_waits(access);
        std::ranges::copy(within_reach(access), std::back_inserter(used));
      }
    }
  }
  withdraw(used);
}

void StrayLedger::end_wait(CaptureId id, const Location& buffer) {
  const auto unlink = [](auto& map, const auto& key, auto& links, const auto& link) {
    links.erase(link);
    if (links.empty()) {
      map.erase(key);
    }
  };
  unlink(waiting_buffers_, buffer, waiting_buffers_.at(buffer), id);
  unlink(waiting_captures_, id, waiting_captures_.at(id).buffers, buffer);
  ++waits_ended_;
}

void StrayLedger::end_waits(const Access& access) {
  std::vector<std::pair<CaptureId, Location>> ended;
  for (const auto& [buffer, captures] : covered_by(access, waiting_buffers_)) {
    for (const CaptureId id : captures) {
      ended.emplace_back(id, buffer);
    }
  }
  for (const auto& [id, buffer] : ended) {
    end_wait(id, buffer);
  }
}

}  // namespace inlane
