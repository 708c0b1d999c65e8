#include "passes/strays/stray_verdict.hpp"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <ranges>

#include "capture/recording/finding.hpp"
#include "capture/recording/phrases.hpp"
#include "capture/support/format.hpp"
#include "passes/strays/stray_proof.hpp"

namespace inlane {
namespace {

bool edited_after_capture(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return std::ranges::any_of(node.parents, [&](const Edge& edge) { return edge.from > node.id; });
  });
}

class Judge {
 public:
  enum class Requests : std::uint8_t { kAsRecorded, kAll };

  Judge(const Graph& graph, const Timeline& timeline, Requests requests)
      : graph_(graph),
        timeline_(timeline),
        requests_(requests),
        flow_(trace_strays(graph, timeline)),
        verdicts_(graph.strays.size()) {}

  std::vector<Verdict> run() {
    find_grounds();
    // Backwards, because a stray takes the stream of a later one that it feeds.
    for (std::size_t stray = verdicts_.size(); stray-- > 0;) {
      find_consumer(stray);
      find_producer(stray);
      verdicts_[stray].stream = stream_for(stray);
      verdicts_[stray].may_wait = graph_.strays[stray].work.may_wait;
    }
    const bool edited = edited_after_capture(graph_);
    for (const auto& [root, series] : find_series()) {
      judge_series(series, edited);
    }
    return std::move(verdicts_);
  }

 private:
  // A partner only chooses the stream and words the finding, so the search for one may give up.
  static constexpr std::ptrdiff_t kFarthestPartner = 1024;

  [[nodiscard]] const Timeline::Step& step(const Timeline::Use& use) const {
    return timeline_.steps()[use.step];
  }
  [[nodiscard]] const std::vector<Access>& accesses(std::size_t stray) const {
    return timeline_.steps()[timeline_.step_of_stray(stray)].accesses;
  }
  [[nodiscard]] bool has_grounds(std::size_t stray) const {
    return verdicts_[stray].grounds != Grounds::kNone;
  }

  [[nodiscard]] std::optional<Timeline::Use> next_use(std::size_t stray, const Access& access,
                                                      bool same_address) const {
    for (const Timeline::Use& use :
         timeline_.after(timeline_.step_of_stray(stray), access) | std::views::take(kFarthestPartner)) {
      if ((!step(use).is_stray || has_grounds(step(use).index)) &&
          (!same_address || use.access->overlaps(access))) {
        return use;
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] bool is_requested(std::size_t index) const {
    const Stray& stray = graph_.strays[index];
    return !stray.other_thread &&
           (stray.requested || (requests_ == Requests::kAll && stray.obstacle.empty()));
  }

  // A consumer may hide its pointers. Work of another stream or thread needs one that does not, since a
  // declared kernel may also serve eager work there.
  [[nodiscard]] bool is_declared(std::size_t index) const {
    const Stray& stray = graph_.strays[index];
    const bool needs_consumer = stray.other_thread || stray.stream == StreamKind::kOther;
    return (stray.declared && !needs_consumer) ||
           std::ranges::any_of(accesses(index), [&](const Access& access) {
             return !access.reads() && (stray.declared || (access.trusted() && flow_.is_declared(access))) &&
                    (!needs_consumer || next_use(index, access, false));
           });
  }

  void raise(std::size_t stray, bool holds, Grounds grounds) {
    if (holds) {
      verdicts_[stray].grounds = std::max(verdicts_[stray].grounds, grounds);
    }
  }

  void find_grounds() {
    for (const auto& [location, target] : flow_.targets) {
      for (const StrayIndex stray : target.fills) {
        raise(stray, target.proven, Grounds::kProven);
        // It must still be a fill, since the program may have pointed its consumer elsewhere by now.
        raise(stray, graph_.strays[stray].proven, Grounds::kProvenElsewhere);
      }
    }
    std::vector<bool> chosen(verdicts_.size());
    for (std::size_t stray = verdicts_.size(); stray-- > 0;) {
      raise(stray, is_requested(stray), Grounds::kRequested);
      raise(stray, is_declared(stray), Grounds::kDeclared);
      chosen[stray] = has_grounds(stray);
    }
    chosen = flow_.with_companions(std::move(chosen));
    for (std::size_t stray = verdicts_.size(); stray-- > 0;) {
      if (chosen[stray] && !has_grounds(stray)) {
        // A companion may be the consumer that a declared stray lacked.
        verdicts_[stray].grounds = is_declared(stray) ? Grounds::kDeclared : Grounds::kCompanion;
      }
    }
  }

  void find_consumer(std::size_t stray) {
    Verdict& verdict = verdicts_[stray];
    for (const bool same_address : {true, false}) {
      for (const Access& access : accesses(stray)) {
        const auto use = access.reads() ? std::nullopt : next_use(stray, access, same_address);
        if (use && (access.trusted() || has_grounds(stray)) &&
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
  }

  // Nothing but the graph can have filled a tensor of the graph's own pool, whatever its kernel's signature.
  void find_producer(std::size_t stray) {
    Verdict& verdict = verdicts_[stray];
    for (const Access& read : accesses(stray)) {
      if (verdict.partner || !read.reads()) {
        continue;
      }
      for (const Timeline::Use& use : timeline_.before(timeline_.step_of_stray(stray), read) |
                                          std::views::reverse | std::views::take(kFarthestPartner)) {
        const Access& access = *use.access;
        if (!step(use).is_stray &&
            (read.buffer.pooled ? access.trusted() : access.writes() && access.overlaps(read))) {
          verdict.subject = read;
          verdict.partner = use;
          break;
        }
      }
    }
  }

  [[nodiscard]] std::optional<StreamIndex> stream_for(std::size_t stray) const {
    const std::optional<Timeline::Use>& partner = verdicts_[stray].partner;
    if (!partner) {
      return 0;
    }
    const Timeline::Step& other = step(*partner);
    return other.is_stray ? verdicts_[other.index].stream : graph_.nodes[other.index].work.stream;
  }

  [[nodiscard]] std::map<std::size_t, std::vector<StrayIndex>> find_series() const {
    boost::disjoint_sets_with_storage<> sets(verdicts_.size());
    const auto belongs = [&](StrayIndex stray) { return has_grounds(stray); };
    for (const auto& [location, target] : flow_.targets) {
      if (const auto writer = std::ranges::find_if(target.writers, belongs); writer != target.writers.end()) {
        for (const auto* users : {&target.writers, &target.readers}) {
          for (const StrayIndex user : *users | std::views::filter(belongs)) {
            sets.union_set(std::size_t{*writer}, std::size_t{user});
          }
        }
      }
    }
    std::map<std::size_t, std::vector<StrayIndex>> series;
    for (StrayIndex stray = 0; stray < verdicts_.size(); ++stray) {
      if (has_grounds(stray)) {
        series[sets.find_set(std::size_t{stray})].push_back(stray);
      }
    }
    return series;
  }

  // A declaration lifts the cautions about its own stray. A request lifts those of the whole series, so that
  // one key is enough.
  [[nodiscard]] std::string refusal_of(StrayIndex index, bool series_is_requested) const {
    const Stray& stray = graph_.strays[index];
    if (!stray.obstacle.empty() || verdicts_[index].grounds == Grounds::kDeclared) {
      return stray.obstacle;
    }
    if (stray.other_thread) {
      return "another thread launched it";
    }
    if (series_is_requested) {
      return "";
    }
    if (flow_.strays[index].initialises) {
      return "it may also initialise a buffer that the graph goes on to update";
    }
    if (flow_.strays[index].accumulates) {
      return "it updates a buffer in place, which may be meant to happen once";
    }
    if (stray.stream == StreamKind::kOther) {
      return "its stream is not a default one, so it may be meant to run there";
    }
    if (stray.work.may_wait) {
      return "it involves another GPU or process, which would hang if only this rank moved it";
    }
    return stray.temporary ? "one of its buffers may be a temporary from outside the graph's pool" : "";
  }

  // Half of a series would compute something that neither the program nor its author meant.
  void judge_series(std::span<const StrayIndex> series, bool edited) {
    const bool requested = std::ranges::any_of(series, [&](StrayIndex stray) { return is_requested(stray); });
    const bool may_wait =
        std::ranges::any_of(series, [&](StrayIndex stray) { return verdicts_[stray].may_wait; });
    std::string inherited;
    for (const StrayIndex stray : series) {
      std::string& refusal = verdicts_[stray].refusal;
      refusal = edited ? "the program edited the graph after the capture" : refusal_of(stray, requested);
      if (inherited.empty() && !refusal.empty()) {
        inherited = fmt::format("it shares a buffer with {}, another stray, which stays out since {}",
                                name_of(graph_.strays[stray].work), refusal);
      }
    }
    for (const StrayIndex stray : series) {
      Verdict& verdict = verdicts_[stray];
      verdict.may_wait = may_wait;
      if (verdict.refusal.empty()) {
        verdict.refusal = inherited;
      }
    }
  }

  const Graph& graph_;
  const Timeline& timeline_;
  Requests requests_;
  StrayFlow flow_;
  std::vector<Verdict> verdicts_;
};

}  // namespace

std::vector<Verdict> judge_strays(const Graph& graph, const Timeline& timeline) {
  return Judge(graph, timeline, Judge::Requests::kAsRecorded).run();
}

std::vector<Verdict> judge_as_requested(const Graph& graph, const Timeline& timeline) {
  return Judge(graph, timeline, Judge::Requests::kAll).run();
}

std::string stray_key(const Work& work) { return new_finding(kStrayWork, key_of(work)).key; }

bool is_requested(const Work& work, std::span<const std::string> patterns) {
  return !patterns.empty() && is_suppressed(new_finding(kStrayWork, key_of(work)), patterns);
}

}  // namespace inlane
