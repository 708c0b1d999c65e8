#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "capture/recording/causes.hpp"
#include "capture/recording/phrases.hpp"
#include "capture/support/format.hpp"
#include "passes/checks/checks.hpp"
#include "passes/checks/unordered_pairs.hpp"

namespace inlane {
namespace {

constexpr std::size_t kMostUnjudged = 100'000;

// Whether it was judged by the access's use, and not by its direction.
bool rests_on_evidence(const NodeUse& use) {
  return !use.access->exact && use.use != Use::kUnknown && use.use == use.access->use;
}

std::string verb_for(const NodeUse& use) {
  if (use.guess != Guess::kNone) {
    return use.use == Use::kWrite ? "probably writes" : "probably reads";
  }
  if (!rests_on_evidence(use)) {
    return verb_of(*use.access);
  }
  if (use.use == Use::kAtomic) {
    return "atomically updates";
  }
  if (use.use == Use::kRead) {
    return "reads";
  }
  return use.access->evidence == Evidence::kSchema ? "may write" : "writes";
}

const char* ground_for(const NodeUse& use) {
  if (use.guess != Guess::kNone) {
    return use.guess == Guess::kFirstTouch ? ", as it is the first to use it"
                                           : ", as its operator changes no argument";
  }
  switch (rests_on_evidence(use) ? use.access->evidence : Evidence::kNone) {
    case Evidence::kPtx: return ", as its PTX shows";
    case Evidence::kCublas: return ", as its cuBLAS call shows";
    case Evidence::kCublasWorkspace: return ", as it is the workspace of its cuBLAS call";
    case Evidence::kSchema: return ", as its operator's schema says";
    default: return "";
  }
}

// Describes the pairs of one graph. Layers repeat a cause, so most pairs only add to a count.
class PairReporter {
 public:
  explicit PairReporter(const Graph& graph) : graph_(graph), pairs_(graph) {}

  std::vector<Finding> races() {
    return folded(pairs_.racing(), [&](const std::vector<UsePair>& pairs) {
      return advice_for(pairs[0]) + " To test the race, start the program with `inlane run --prove KEY`.";
    });
  }

  std::vector<Finding> unjudged() {
    return folded(pairs_.unjudged(kMostUnjudged), [&](const std::vector<UsePair>& pairs) {
      return fmt::format("If either writes it, they race. To have that judged, declare {}.",
                         fmt::join(unknown_arguments(pairs), ", "));
    });
  }

 private:
  [[nodiscard]] std::string name(const NodeUse& use) const {
    return name_of(pairs_.work_of(use), pairs_.outer(use).id);
  }
  [[nodiscard]] Site site(const NodeUse& use) const { return site_of(graph_, pairs_.outer(use).work); }

  [[nodiscard]] std::set<std::string> unknown_arguments(const std::vector<UsePair>& pairs) const {
    std::set<std::pair<std::string_view, std::optional<std::uint32_t>>> seen;
    std::set<std::string> named;
    for (const auto& [first, second] : pairs) {
      for (const NodeUse& use : {first, second}) {
        const Work& work = pairs_.work_of(use);
        if (use.use == Use::kUnknown && seen.emplace(work.name, use.access->argument).second) {
          named.insert(name_of(work) + argument_of(*use.access));
        }
      }
    }
    return named;
  }

  // `advise` is given all pairs of one cause.
  template <class Advise>
  std::vector<Finding> folded(const std::vector<UsePair>& pairs, Advise advise) {
    std::vector<Finding> findings;
    std::vector<std::vector<UsePair>> groups;
    std::map<std::string, std::size_t> places;
    for (const UsePair& pair : pairs) {
      const Site first = site(pair.first);
      const Site second = site(pair.second);
      const std::string cause =
          cause_of(pairs_.work_of(pair.first), first, pairs_.work_of(pair.second), second);
      const auto [place, is_new] = places.try_emplace(cause, findings.size());
      if (is_new) {
        findings.push_back(described(pair, cause));
        groups.emplace_back();
      }
      groups[place->second].push_back(pair);
      findings[place->second].add_place("first", first);
      findings[place->second].add_place("second", second);
    }
    for (std::size_t i = 0; i < findings.size(); ++i) {
      findings[i].count = static_cast<std::uint32_t>(groups[i].size());
      findings[i].fix = advise(groups[i]);
    }
    return findings;
  }

  // No race is certain: the program may switch one node off, or both may write the same value.
  [[nodiscard]] Finding described(const UsePair& pair, const std::string& cause) const {
    const auto& [first, second] = pair;
    const Access& a = *first.access;
    const Access& b = *second.access;
    const auto [first_line, second_line] = parting_lines(site(first), site(second));
    Finding finding = new_finding(kUnorderedAccess, cause);
    finding.blame(pairs_.work_of(first), a);
    finding.nodes = {pairs_.outer(first).id, pairs_.outer(second).id};
    const std::string what = a.buffer.generation == b.buffer.generation
                                 ? fmt::format("it too{}{}", argument_of(b), ground_for(second))
                                 : fmt::format("the {}{}, for which the allocator used that memory again",
                                               buffer_of(b), argument_of(b));
    finding.lines = {fmt::format("{}{} {} the {}{}{}.", at_line(first_line), name(first), verb_for(first),
                                 buffer_of(a), argument_of(a), ground_for(first)),
                     fmt::format("{}{} {} {}, and nothing orders the two.", at_line(second_line),
                                 name(second), verb_for(second), what)};
    const NodeUse& lower = a.address < b.address ? first : second;
    if (!a.overlaps(b) && a.buffer.generation == b.buffer.generation &&
        lower.access->evidence == Evidence::kSchema) {
      finding.lines.push_back(
          fmt::format("This assumes that node {} uses the whole tensor that its operator was given.",
                      pairs_.outer(lower).id));
    }
    return finding;
  }

  // A reader that was recorded after the writer may still want the old value: a side stream forks to take
  // what is there at its fork.
  [[nodiscard]] bool wants_old_value(const NodeUse& reader, const NodeUse& writer, bool reads_first) const {
    return writer.guess != Guess::kFirstTouch &&
           (reads_first || (pairs_.outer(reader).work.stream > pairs_.outer(writer).work.stream &&
                            pairs_.has_value_before(reader)));
  }

  [[nodiscard]] std::string advice_for(const UsePair& pair) const {
    const auto& [first, second] = pair;
    if (first.access->buffer.generation != second.access->buffer.generation) {
      return "Fix: keep the first tensor until the join, or call Tensor.record_stream on it.";
    }
    const auto changes = [](const NodeUse& use) { return use.use == Use::kWrite || use.use == Use::kAtomic; };
    if (changes(first) && changes(second)) {
      return fmt::format(
          "Fix: if it is a workspace, give each its own. If {} builds on the other's result, make its stream "
          "wait for that.",
          name(second));
    }
    const NodeUse& writer = changes(first) ? first : second;
    const NodeUse& reader = changes(first) ? second : first;
    if (wants_old_value(reader, writer, changes(second))) {
      return fmt::format(
          "Fix: node {} was {} before that write, so it is meant to see the old value. Give it a copy of the "
          "{}, made before the fork. Do not make it wait for node {}.",
          pairs_.outer(reader).id, changes(second) ? "launched" : "forked off",
          reader.access->buffer.kind == BufferKind::kTensor ? "tensor (clone)" : "buffer",
          pairs_.outer(writer).id);
    }
    return fmt::format(
        "Fix: node {} is meant to see what node {} writes, so make its stream wait for that node's.",
        pairs_.outer(reader).id, pairs_.outer(writer).id);
  }

  const Graph& graph_;
  UnorderedPairs pairs_;
};

}  // namespace

// In the program's own graph: an order that `serialize` happened to pick is no repair.
std::vector<Finding> check_races(const Recording& recording) {
  return PairReporter(recording.before).races();
}

std::vector<Finding> unjudged_pairs(const Recording& recording) {
  return PairReporter(recording.before).unjudged();
}

}  // namespace inlane
