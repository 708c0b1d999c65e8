#include "passes/stray_verdict.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "passes/words.hpp"

namespace inlane {
namespace {

using Use = Timeline::Use;

bool edited_after_capture(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return std::ranges::any_of(node.parents, [&](const Edge& edge) { return edge.from > node.id; });
  });
}

// The user's word lifts these.
const char* caution_about(const Stray& stray) {
  if (stray.other_thread) {
    return "another thread launched it";
  }
  if (stray.stream == StreamKind::kOther) {
    return "its stream is not a default one, so it may be meant to run there";
  }
  if (stray.work.may_wait) {
    return "it involves another GPU or process, which would hang if only this rank moved it";
  }
  return stray.temporary ? "a buffer of its may be a temporary from outside the graph's pool" : "";
}

class Judge {
 public:
  Judge(const Graph& graph, const Timeline& timeline)
      : graph_(graph), timeline_(timeline), verdicts_(graph.strays.size()) {}

  std::vector<Verdict> run() {
    // A stray with evidence counts as part of the graph, which is how evidence travels along a chain.
    until_settled([&](std::size_t stray) { return !has_evidence(stray) && find_evidence(stray); });
    const bool edited = edited_after_capture(graph_);
    for (std::size_t stray = 0; stray < verdicts_.size(); ++stray) {
      find_partner(stray);
      if (has_evidence(stray)) {
        verdicts_[stray].refusal =
            edited ? "the program edited the graph after the capture" : refusal_of(stray);
      }
    }
    until_settled([&](std::size_t stray) { return verdicts_[stray].moves() && inherit_refusal(stray); });
    for (std::size_t stray = verdicts_.size(); stray-- > 0;) {
      verdicts_[stray].stream = stream_for(stray);
    }
    return std::move(verdicts_);
  }

 private:
  template <class Advance>
  void until_settled(Advance advance) {
    for (bool again = true; again;) {
      const std::size_t known = series_.size();
      again = false;
      for (std::size_t stray = 0; stray < verdicts_.size(); ++stray) {
        again = advance(stray) || again;
      }
      again = again || series_.size() != known;
    }
  }

  [[nodiscard]] const Timeline::Step& step(const Use& use) const { return timeline_.steps()[use.step]; }
  [[nodiscard]] const std::vector<Access>& accesses(std::size_t stray) const {
    return timeline_.steps()[timeline_.step_of_stray(stray)].accesses;
  }
  [[nodiscard]] std::span<const Use> before(std::size_t stray, const Access& access) const {
    return timeline_.before(timeline_.step_of_stray(stray), access);
  }
  [[nodiscard]] std::span<const Use> after(std::size_t stray, const Access& access) const {
    return timeline_.after(timeline_.step_of_stray(stray), access);
  }
  [[nodiscard]] bool has_evidence(std::size_t stray) const {
    return verdicts_[stray].evidence != Evidence::kNone;
  }
  [[nodiscard]] bool in_graph(const Use& use) const {
    return !step(use).is_stray || has_evidence(step(use).index);
  }

  [[nodiscard]] std::optional<Use> next_use(std::size_t stray, const Access& access,
                                            bool same_address) const {
    const std::span<const Use> later = after(stray, access);
    const auto found = std::ranges::find_if(later, [&](const Use& use) {
      return in_graph(use) && (!same_address || use.access->overlaps(access));
    });
    return found == later.end() ? std::nullopt : std::optional(*found);
  }

  // A doubtful pointer may be a leftover, so it only counts as a use where it follows another stray's write.
  [[nodiscard]] bool rewrites(std::size_t stray, const Access& write) const {
    bool written = false;
    const auto is_use = [&](const Use& use) {
      if (!use.access->overlaps(write)) {
        return false;
      }
      const bool counts = in_graph(use) && (written || use.access->trusted());
      written = written || (step(use).is_stray && use.access->writes());
      return counts;
    };
    return std::ranges::any_of(before(stray, write), is_use) && next_use(stray, write, true);
  }

  [[nodiscard]] bool in_series(const Access& write) const {
    const auto first = series_.lower_bound({std::min(write.buffer.start, write.address), 0});
    return std::any_of(first, series_.lower_bound({write.end(), 0}),
                       [&](const auto& range) { return write.address < range.second; });
  }

  // Nothing but the graph can have filled a tensor of the graph's own pool, whatever its kernel's signature.
  [[nodiscard]] std::optional<Use> producer(std::size_t stray, const Access& read) const {
    const auto earlier = std::views::reverse(before(stray, read));
    const auto found = std::ranges::find_if(earlier, [&](const Use& use) {
      const Access& access = *use.access;
      return in_graph(use) && (read.buffer.pooled ? access.trusted() && !access.reads()
                                                  : access.writes() && access.overlaps(read));
    });
    return found == earlier.end() ? std::nullopt : std::optional(*found);
  }

  [[nodiscard]] bool is_declared(std::size_t stray, const Access& access) const {
    const auto says_so = [&](const Use& use) { return use.access->scratch && use.access->overlaps(access); };
    return !access.reads() &&
           (graph_.strays[stray].declared ||
            (access.trusted() && (access.scratch || std::ranges::any_of(before(stray, access), says_so) ||
                                  std::ranges::any_of(after(stray, access), says_so))));
  }

  bool find_evidence(std::size_t index) {
    const Stray& stray = graph_.strays[index];
    Verdict& verdict = verdicts_[index];
    const auto note = [&](Evidence evidence, const Access& access) {
      if (evidence > verdict.evidence) {
        verdict = {evidence, "", access};
      }
    };
    // A consumer may hide its pointers. Work of another stream or thread needs one that does not, since a
    // declared kernel may also serve eager work there.
    const bool needs_consumer = stray.other_thread || stray.stream == StreamKind::kOther;
    for (const Access& access : accesses(index)) {
      if (is_declared(index, access) && (!needs_consumer || next_use(index, access, false))) {
        note(Evidence::kDeclared, access);
      }
      if (stray.other_thread) {
        continue;
      }
      if (access.reads() && producer(index, access)) {
        note(Evidence::kReadsCaptured, access);
      }
      if (access.writes() && rewrites(index, access)) {
        series_.emplace(access.address, access.end());
      }
      if (access.writes() && in_series(access)) {
        note(Evidence::kRewrite, access);
      }
    }
    if (stray.declared && !needs_consumer) {
      verdict.evidence = Evidence::kDeclared;
    }
    return has_evidence(index);
  }

  void find_partner(std::size_t stray) {
    Verdict& verdict = verdicts_[stray];
    for (const bool same_address : {true, false}) {
      for (const Access& access : accesses(stray)) {
        const auto use = access.reads() ? std::nullopt : next_use(stray, access, same_address);
        if (use && (access.trusted() || has_evidence(stray)) &&
            (!verdict.partner ||
             std::pair(!access.writes(), use->step) <
                 std::pair(!verdict.subject.value_or(access).writes(), verdict.partner->step))) {
          verdict.subject = access;
          verdict.partner = use;
        }
      }
      if (verdict.partner) {
        return;
      }
    }
    if (verdict.evidence == Evidence::kReadsCaptured && verdict.subject) {
      verdict.partner = producer(stray, *verdict.subject);
    }
  }

  // A pointer that is not const need not be written. If that made the evidence, this may be an
  // initialisation.
  [[nodiscard]] bool also_initialises(std::size_t stray) const {
    return std::ranges::any_of(accesses(stray), [&](const Access& access) {
      const auto use = access.writes() && !in_series(access) ? next_use(stray, access, true) : std::nullopt;
      return use && use->access->writes() && !rewrites(stray, access);
    });
  }

  [[nodiscard]] std::string refusal_of(std::size_t index) const {
    const Stray& stray = graph_.strays[index];
    const Evidence evidence = verdicts_[index].evidence;
    if (!stray.obstacle.empty() || evidence == Evidence::kDeclared) {
      return stray.obstacle;
    }
    if (evidence == Evidence::kRewrite && also_initialises(index)) {
      return "it may also initialise a buffer that the graph goes on to update";
    }
    return caution_about(stray);
  }

  [[nodiscard]] std::string inherited_from(std::size_t other) const {
    const std::string start = "it shares a buffer with a call of ";
    const std::string& cause = verdicts_[other].refusal;
    return cause.starts_with(start)
               ? cause
               : start + name_of(graph_.strays[other].work) + " that stays out, since " + cause;
  }

  // Half of a series, or of a chain, would compute something that neither the program nor its author meant.
  bool inherit_refusal(std::size_t stray) {
    for (const Access& access : accesses(stray)) {
      for (const std::span<const Use> uses : {before(stray, access), after(stray, access)}) {
        const auto refused = std::ranges::find_if(uses, [&](const Use& use) {
          return step(use).is_stray && !verdicts_[step(use).index].refusal.empty() &&
                 use.access->overlaps(access) && !(use.access->reads() && access.reads());
        });
        if (refused != uses.end()) {
          verdicts_[stray].refusal = inherited_from(step(*refused).index);
          return true;
        }
      }
    }
    return false;
  }

  // Later strays must have their streams.
  [[nodiscard]] std::optional<StreamIndex> stream_for(std::size_t stray) const {
    std::optional<Use> partner = verdicts_[stray].partner;
    while (partner && step(*partner).is_stray) {
      const std::uint32_t other = step(*partner).index;
      if (other > stray) {
        return verdicts_[other].stream;
      }
      // An earlier one is a producer. Its own partner is a producer too, or else it leads back here.
      const std::optional<Use>& next = verdicts_[other].partner;
      partner = next && next->step < partner->step ? next : std::nullopt;
    }
    if (partner) {
      return graph_.nodes[step(*partner).index].work.stream;
    }
    return 0;
  }

  const Graph& graph_;
  const Timeline& timeline_;
  std::vector<Verdict> verdicts_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> series_;  // the ranges that strays rewrite between uses
};

}  // namespace

std::vector<Verdict> judge_strays(const Graph& graph, const Timeline& timeline) {
  return Judge(graph, timeline).run();
}

}  // namespace inlane
