#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "capture/graph/reachability.hpp"
#include "capture/recording/phrases.hpp"
#include "capture/support/format.hpp"
#include "passes/checks/checks.hpp"
#include "passes/model/skeleton.hpp"

namespace inlane {
namespace {

using Range = std::pair<std::uint64_t, std::uint64_t>;

struct NodeUse {
  NodeIndex node = 0;  // in the flat graph
  const Access* access = nullptr;
};

// Two nodes use the same address, and one may write it.
struct SameAddress {
  static std::optional<Range> range_of(const Access& access) { return Range(access.address, access.end()); }
  static bool conflict(const Access& a, const Access& b) {
    return a.buffer.generation == b.buffer.generation && (a.writes() || b.writes());
  }
  // Whatever races with `earlier` from here on also races with `later`.
  static bool covers(const Access& later, const Access& earlier) {
    return later.writes() || !earlier.writes() || later.buffer.generation != earlier.buffer.generation;
  }
};

// Two nodes use different tensors that the allocator put in the same place. The later one has to be written.
struct ReusedBlock {
  static std::optional<Range> range_of(const Access& access) {
    const Buffer& buffer = access.buffer;
    return buffer.kind == BufferKind::kTensor ? std::optional(Range(buffer.start, buffer.start + buffer.size))
                                              : std::nullopt;
  }
  static bool conflict(const Access& a, const Access& b) {
    return a.buffer.generation != b.buffer.generation;
  }
  static bool covers(const Access& /*later*/, const Access& /*earlier*/) { return true; }
};

struct Spot {
  std::vector<NodeUse> uses;  // those that no later one covers
  std::vector<const Spot*> overlapping;
};

class RaceFinder {
 public:
  explicit RaceFinder(const Graph& graph)
      : graph_(graph),
        flat_(Skeleton(graph).flat()),
        sorted_(topological_order(flat_.dag)),
        order_(flat_.dag) {}

  std::vector<Finding> run() {
    if (order_.chains().size() > 1) {
      search<SameAddress>();
      search<ReusedBlock>();
    }
    return std::move(findings_);
  }

 private:
  template <class Rule, class Visit>
  void for_each_use(Visit visit) const {
    for (const NodeIndex node : sorted_) {
      for (const Access& access : flat_.work[node]->accesses) {
        if (const auto range = Rule::range_of(access); range && access.trusted()) {
          visit(NodeUse{node, &access}, *range);
        }
      }
    }
  }

  static void link_overlapping(std::map<Range, Spot>& spots) {
    for (auto first = spots.begin(); first != spots.end(); ++first) {
      first->second.overlapping.push_back(&first->second);
      for (auto second = std::next(first); second != spots.end() && second->first.first < first->first.second;
           ++second) {
        first->second.overlapping.push_back(&second->second);
        second->second.overlapping.push_back(&first->second);
      }
    }
  }

  template <class Rule>
  void search() {
    std::map<Range, Spot> spots;
    for_each_use<Rule>([&](const NodeUse& /*use*/, const Range& range) { spots.try_emplace(range); });
    link_overlapping(spots);
    for_each_use<Rule>([&](const NodeUse& use, const Range& range) {
      Spot& spot = spots.at(range);
      for (const Spot* other : spot.overlapping) {
        for (const NodeUse& earlier : other->uses) {
          if (Rule::conflict(*earlier.access, *use.access) && !order_.reaches(earlier.node, use.node)) {
            report(earlier, use);
          }
        }
      }
      std::erase_if(spot.uses, [&](const NodeUse& earlier) {
        return Rule::covers(*use.access, *earlier.access) && order_.reaches(earlier.node, use.node);
      });
      spot.uses.push_back(use);
    });
  }

  // A node of a child graph goes by the number of the node that holds it.
  [[nodiscard]] const Node& outer(const NodeUse& use) const {
    return graph_.nodes[static_cast<std::size_t>(std::ranges::upper_bound(flat_.first, use.node) -
                                                 flat_.first.begin()) -
                        1];
  }

  void report(NodeUse first, NodeUse second) {
    if (std::pair(outer(first).id, first.node) > std::pair(outer(second).id, second.node)) {
      std::swap(first, second);
    }
    const Work& first_work = *flat_.work[first.node];
    const Work& second_work = *flat_.work[second.node];
    // Nodes that wait for each other through memory are meant to run side by side.
    if ((first_work.may_wait && second_work.may_wait) || !reported_.emplace(first.node, second.node).second) {
      return;
    }
    const Access& a = *first.access;
    const Access& b = *second.access;
    const bool reused = a.buffer.generation != b.buffer.generation;
    const std::string first_name = name_of(first_work, outer(first).id);
    const std::string second_name = name_of(second_work, outer(second).id);
    Finding finding = new_finding(kUnorderedAccess, key_of(first_work) + ":" + key_of(second_work));
    finding.blame(first_work, a);
    finding.certain =
        a.trust == Trust::kSure && b.trust == Trust::kSure && a.exact && b.exact && a.overlaps(b);
    finding.nodes = {outer(first).id, outer(second).id};
    finding.lines = {
        fmt::format("{} {} the {}{}.", first_name, verb_of(a), buffer_of(a), argument_of(a)),
        fmt::format("{} {}{}, and nothing orders the two.", second_name, verb_of(b),
                    reused ? fmt::format(" the {}{}, for which the allocator used that memory again",
                                         buffer_of(b), argument_of(b))
                           : " it too" + argument_of(b))};
    finding.fix = fmt::format(
        "To fix the source, make the stream of {} wait for {}, or {}.", second_name, first_name,
        reused ? "keep the first tensor until the join (Tensor.record_stream)" : "give each its own buffer");
    finding.add_place("first", site_of(graph_, outer(first).work));
    finding.add_place("second", site_of(graph_, outer(second).work));
    fold_into(findings_, std::move(finding));
  }

  const Graph& graph_;
  FlatGraph flat_;
  Order sorted_;
  Reachability order_;
  std::set<std::pair<NodeIndex, NodeIndex>> reported_;
  std::vector<Finding> findings_;
};

}  // namespace

// In the program's own graph: an order that `serialize` happened to pick is no repair.
std::vector<Finding> check_races(const Recording& recording) { return RaceFinder(recording.before).run(); }

}  // namespace inlane
