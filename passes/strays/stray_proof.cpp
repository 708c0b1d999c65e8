#include "passes/strays/stray_proof.hpp"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

namespace inlane {
namespace {

bool is_host_memory(const Buffer& buffer) { return buffer.kind == BufferKind::kPinned || buffer.unpinned(); }

// Where a stray's result comes from, through all its feeders.
struct Lineage {
  StrayFlow::Sources sources;
  bool changes = false;  // the graph or the strays themselves change a source, so running again differs

  void merge(const Lineage& other) {
    // The bound keeps long chains cheap. It can only make different lineages look alike, which proves less.
    constexpr std::size_t kMostSources = 32;
    changes = changes || other.changes;
    sources.insert(other.sources.begin(), other.sources.end());
    while (sources.size() > kMostSources) {
      sources.erase(std::prev(sources.end()));
    }
  }
};

class FlowTracer {
 public:
  FlowTracer(const Graph& graph, const Timeline& timeline)
      : graph_(graph), timeline_(timeline), lineages_(graph.strays.size()) {
    flow_.strays.resize(graph.strays.size());
  }

  StrayFlow run() {
    for_each_access([&](const Timeline::Step& step, const Access& access) {
      if (step.is_stray ? access.trusted() : access.shows_write()) {
        states_.try_emplace(location_of(access));
      }
    });
    for_each_access([&](const Timeline::Step& step, const Access& access) { survey(step, access); });
    for (const Timeline::Step& step : timeline_.steps()) {
      if (step.is_stray) {
        follow_stray(step);
      } else {
        std::ranges::for_each(step.accesses, [&](const Access& access) { follow_node(access); });
      }
    }
    for (auto& [location, state] : states_) {
      flow_.targets.emplace_hint(flow_.targets.end(), location, std::move(state.target));
    }
    return std::move(flow_);
  }

 private:
  struct State {
    StrayFlow::Target target;
    std::optional<StrayIndex> last_writer;
    bool unused = false;       // nothing has used the last writer's result yet
    bool overwritten = false;  // by a stray, with no node since; only the survey uses this
    bool node_writes = false;
    bool node_may_have_written = false;
  };

  template <class Visit>
  void for_each_access(Visit visit) const {
    for (const Timeline::Step& step : timeline_.steps()) {
      for (const Access& access : step.accesses) {
        visit(step, access);
      }
    }
  }

  // Notes what holds for the whole capture, wherever in it the access comes.
  void survey(const Timeline::Step& step, const Access& access) {
    const bool node_writes = !step.is_stray && access.shows_write();
    if (node_writes) {
      note_written_tensor(access);
    }
    for (auto& [location, state] : covered_by(access, states_)) {
      StrayFlow::Target& target = state.target;
      // An update in place may be the second step of one expansion.
      const bool is_own_value = access.overwrites() || (access.writes() && state.overwritten);
      const bool stray_may_read = step.is_stray && access.trusted() && !is_own_value;
      state.overwritten = step.is_stray && (state.overwritten || is_own_value);
      state.node_writes = state.node_writes || node_writes;
      // The host may read its own memory between two fills, unseen.
      target.spoiled = target.spoiled || node_writes || stray_may_read || is_host_memory(access.buffer);
      target.declared = target.declared || access.scratch;
      if (step.is_stray && access.trusted()) {
        (access.reads() ? target.readers : target.writers).push_back(step.index);
      }
    }
  }

  // A source may be a view into a tensor whose start is all that its writer names.
  void note_written_tensor(const Access& access) {
    if (access.buffer.kind == BufferKind::kTensor) {
      written_tensors_.insert(access.buffer.generation);
    }
  }

  // A closed kernel only counts as the writer of a source that is read after it, because its arguments may
  // hold leftovers of earlier launches. Even a doubtful pointer may be the consumer's.
  void follow_node(const Access& access) {
    const bool may_write = access.trusted() && !access.reads();
    if (may_write) {
      note_written_tensor(access);
    }
    for (auto& [location, state] : covered_by(access, states_)) {
      state.node_may_have_written = state.node_may_have_written || may_write;
      if (std::exchange(state.unused, false) && state.last_writer && !state.target.spoiled) {
        add_fill(state.target, *state.last_writer);
      }
      if (access.shows_write()) {
        state.last_writer.reset();
      }
    }
  }

  void add_fill(StrayFlow::Target& target, StrayIndex index) const {
    target.fills.push_back(index);
    const Stray& stray = graph_.strays[index];
    const Lineage& lineage = lineages_[index];
    if (stray.work.kind != NodeKind::kKernel || stray.other_thread || lineage.changes ||
        lineage.sources.empty()) {
      return;
    }
    if (!target.sources) {
      target.sources = lineage.sources;
    }
    target.proven = target.proven || target.sources != lineage.sources;
  }

  void follow_stray(const Timeline::Step& step) {
    for (const Access& access : step.accesses) {
      if (access.trusted() && !access.overwrites()) {
        follow_read(step, access);
      }
    }
    for (const Access& access : step.accesses) {
      if (access.writes()) {
        follow_write(step.index, access);
      }
    }
  }

  void follow_read(const Timeline::Step& step, const Access& access) {
    const StrayIndex stray = step.index;
    bool fed = false;
    bool from_graph = access.buffer.pooled || written_tensors_.contains(access.buffer.generation);
    for (auto& [location, state] : covered_by(access, states_)) {
      state.unused = false;
      from_graph = from_graph || state.node_writes || state.node_may_have_written;
      if (state.last_writer) {
        fed = true;
        add_feeder(stray, *state.last_writer);
      }
    }
    const auto updates_it = [&](const Access& other) { return other.writes() && other.overlaps(access); };
    if (!fed && std::ranges::any_of(step.accesses, updates_it)) {
      lineages_[stray].changes = true;
      flow_.strays[stray].accumulates = true;
    } else if (!fed && access.reads() && !is_host_memory(access.buffer)) {
      lineages_[stray].merge({{location_of(access)}, from_graph});
    }
  }

  void follow_write(StrayIndex stray, const Access& access) {
    StrayFlow::Links& links = flow_.strays[stray];
    for (auto& [location, state] : covered_by(access, states_)) {
      // A write may be partial or may accumulate, so it builds on one that nothing has used yet.
      if (std::exchange(state.unused, true) && state.last_writer && state.last_writer != stray) {
        add_feeder(stray, *state.last_writer);
      }
      state.last_writer = stray;
      links.written.push_back(location);
      links.initialises = links.initialises || state.node_writes;
    }
  }

  void add_feeder(StrayIndex stray, StrayIndex feeder) {
    flow_.strays[stray].feeders.push_back(feeder);
    lineages_[stray].merge(lineages_[feeder]);
  }

  const Graph& graph_;
  const Timeline& timeline_;
  StrayFlow flow_;
  std::vector<Lineage> lineages_;  // by stray
  std::map<Location, State> states_;
  std::set<std::uint64_t> written_tensors_;  // their generations
};

}  // namespace

bool StrayFlow::is_declared(const Access& access) const {
  return std::ranges::any_of(covered_by(access, targets),
                             [](const auto& entry) { return entry.second.declared; });
}

std::vector<bool> StrayFlow::with_companions(std::vector<bool> chosen) const {
  std::vector<StrayIndex> pending;
  for (StrayIndex stray = 0; stray < chosen.size(); ++stray) {
    if (chosen[stray]) {
      pending.push_back(stray);
    }
  }
  const auto choose = [&](StrayIndex stray) {
    if (!chosen[stray]) {
      chosen[stray] = true;
      pending.push_back(stray);
    }
  };
  std::set<Location> seen;
  while (!pending.empty()) {
    const Links& links = strays[pending.back()];
    pending.pop_back();
    std::ranges::for_each(links.feeders, choose);
    for (const Location& location : links.written) {
      if (seen.insert(location).second) {
        std::ranges::for_each(targets.at(location).fills, choose);
      }
    }
  }
  return chosen;
}

StrayFlow trace_strays(const Graph& graph, const Timeline& timeline) {
  return FlowTracer(graph, timeline).run();
}

}  // namespace inlane
