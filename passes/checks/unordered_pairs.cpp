#include "passes/checks/unordered_pairs.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "capture/kernels/pytorch.hpp"

namespace inlane {
namespace {

using Range = std::pair<std::uint64_t, std::uint64_t>;

// A tensor of the graph's pool is fresh if it is younger than all that earlier nodes used. The first node to
// use any may also get older ones from an earlier segment, so only its youngest counts.
std::uint64_t last_stale_generation(const Work& work, std::uint64_t youngest_so_far) {
  std::uint64_t youngest = 0;
  for (const Access& access : work.accesses) {
    youngest = std::max(youngest, access.trusted() && access.buffer.pooled ? access.buffer.generation : 0);
  }
  return youngest_so_far != 0 || youngest == 0 ? youngest_so_far : youngest - 1;
}

NodeUse judged(NodeIndex node, const Work& work, const Access& access, bool is_fresh, Schemas schemas) {
  // A fresh tensor holds nothing to read, so there the schema has most likely left a write unmarked.
  const Use use = is_fresh || schemas == Schemas::kDoubted ? access.cautious_use() : access.known_use();
  if (use != Use::kUnknown) {
    return {node, &access, use};
  }
  if (is_fresh) {
    return {node, &access, Use::kWrite, Guess::kFirstTouch};
  }
  // A tensor outside the pool may be the workspace of a library, of which the operator's schema says nothing.
  if (access.buffer.pooled && pytorch::changes_no_argument(work.op)) {
    return {node, &access, Use::kRead, Guess::kOperator};
  }
  return {node, &access};
}

std::vector<NodeUse> uses_in(const FlatGraph& flat, Schemas schemas) {
  std::vector<std::vector<NodeUse>> by_node(flat.work.size());
  std::uint64_t youngest = 0;
  for (NodeIndex node = 0; node < flat.work.size(); ++node) {
    const std::uint64_t stale = last_stale_generation(*flat.work[node], youngest);
    std::vector<NodeUse>& own = by_node[node];
    for (const Access& access : flat.work[node]->accesses) {
      if (!access.trusted() || access.known_use() == Use::kNone) {
        continue;
      }
      const bool is_fresh = access.buffer.pooled && access.buffer.generation > stale;
      youngest = std::max(youngest, access.buffer.pooled ? access.buffer.generation : 0);
      const NodeUse use = judged(node, *flat.work[node], access, is_fresh, schemas);
      // cuBLAS passes each pointer many times.
      if (std::ranges::none_of(own, [&](const NodeUse& other) {
            return other.use == use.use && other.access->address == access.address &&
                   other.access->end_of_use() == access.end_of_use();
          })) {
        own.push_back(use);
      }
    }
  }
  std::vector<NodeUse> uses;
  for (const NodeIndex node : topological_order(flat.dag)) {
    uses.insert(uses.end(), by_node[node].begin(), by_node[node].end());
  }
  return uses;
}

bool same_generation(const NodeUse& a, const NodeUse& b) {
  return a.access->buffer.generation == b.access->buffer.generation;
}

// Two nodes use the same address, and one may write it. Atomic updates do not race with each other.
struct SameAddress {
  static std::optional<Range> range_of(const Access& access) {
    return Range(access.address, access.end_of_use());
  }
  static bool conflict(const NodeUse& a, const NodeUse& b) {
    const auto either = [&](Use use) { return a.use == use || b.use == use; };
    return same_generation(a, b) && (either(Use::kWrite) || (either(Use::kAtomic) && either(Use::kRead)));
  }
  // Whatever conflicts with `earlier` from here on also conflicts with `later`.
  static bool covers(const NodeUse& later, const NodeUse& earlier) {
    return later.use == Use::kWrite || later.use == earlier.use || !same_generation(later, earlier);
  }
};

// Two nodes use different tensors that the allocator put in the same place. The later one has to be written.
struct ReusedBlock {
  static std::optional<Range> range_of(const Access& access) {
    const Buffer& buffer = access.buffer;
    return buffer.kind == BufferKind::kTensor ? std::optional(Range(buffer.start, buffer.start + buffer.size))
                                              : std::nullopt;
  }
  static bool conflict(const NodeUse& a, const NodeUse& b) { return !same_generation(a, b); }
  static bool covers(const NodeUse& /*later*/, const NodeUse& /*earlier*/) { return true; }
};

struct NotJudged : SameAddress {
  static bool conflict(const NodeUse& a, const NodeUse& b) {
    return same_generation(a, b) && (a.use == Use::kUnknown || b.use == Use::kUnknown) &&
           !SameAddress::conflict(a, b);
  }
  static bool covers(const NodeUse& later, const NodeUse& earlier) {
    return !same_generation(later, earlier);
  }
};

struct Spot {
  std::vector<NodeUse> uses;  // those that no later one covers
  std::vector<const Spot*> overlapping;
};

template <class Rule>
std::map<Range, Spot> empty_spots(const std::vector<NodeUse>& uses) {
  std::map<Range, Spot> spots;
  for (const NodeUse& use : uses) {
    if (const auto range = Rule::range_of(*use.access)) {
      spots.try_emplace(*range);
    }
  }
  for (auto first = spots.begin(); first != spots.end(); ++first) {
    first->second.overlapping.push_back(&first->second);
    for (auto second = std::next(first); second != spots.end() && second->first.first < first->first.second;
         ++second) {
      first->second.overlapping.push_back(&second->second);
      second->second.overlapping.push_back(&first->second);
    }
  }
  return spots;
}

}  // namespace

UnorderedPairs::UnorderedPairs(const Graph& graph, Schemas schemas)
    : graph_(graph),
      flat_(Skeleton(graph).flat()),
      order_(flat_.dag),
      uses_(order_.chains().size() > 1 ? uses_in(flat_, schemas) : std::vector<NodeUse>()) {}

std::vector<UsePair> UnorderedPairs::racing() const {
  std::vector<UsePair> pairs;
  search<SameAddress>(std::numeric_limits<std::size_t>::max(), pairs);
  search<ReusedBlock>(std::numeric_limits<std::size_t>::max(), pairs);
  return pairs;
}

std::vector<UsePair> UnorderedPairs::unjudged(std::size_t most) const {
  std::vector<UsePair> pairs;
  search<NotJudged>(most, pairs);
  return pairs;
}

bool UnorderedPairs::has_value_before(const NodeUse& use) const {
  return std::ranges::any_of(uses_, [&](const NodeUse& other) {
    return other.access->address < use.access->end_of_use() &&
           use.access->address < other.access->end_of_use() && same_generation(other, use) &&
           other.node != use.node && order_.reaches(other.node, use.node);
  });
}

const Node& UnorderedPairs::outer(const NodeUse& use) const {
  const auto next = std::ranges::upper_bound(flat_.first, use.node);
  return graph_.nodes[static_cast<std::size_t>(next - flat_.first.begin()) - 1];
}

template <class Rule>
void UnorderedPairs::search(std::size_t most, std::vector<UsePair>& pairs) const {
  std::map<Range, Spot> spots = empty_spots<Rule>(uses_);
  std::set<std::pair<NodeIndex, NodeIndex>> listed;
  for (const auto& [first, second] : pairs) {
    listed.insert(std::minmax(first.node, second.node));
  }
  const auto add = [&](const NodeUse& a, const NodeUse& b) {
    // Nodes that wait for each other through memory are meant to run side by side.
    if (!(work_of(a).may_wait && work_of(b).may_wait) && listed.insert(std::minmax(a.node, b.node)).second) {
      const bool in_order = std::pair(outer(a).id, a.node) < std::pair(outer(b).id, b.node);
      pairs.emplace_back(in_order ? a : b, in_order ? b : a);
    }
  };
  for (const NodeUse& use : uses_) {
    const auto range = Rule::range_of(*use.access);
    if (!range || pairs.size() >= most) {
      continue;
    }
    Spot& spot = spots.at(*range);
    for (const Spot* other : spot.overlapping) {
      for (const NodeUse& earlier : other->uses) {
        if (Rule::conflict(earlier, use) && !order_.reaches(earlier.node, use.node)) {
          add(earlier, use);
        }
      }
    }
    std::erase_if(spot.uses, [&](const NodeUse& earlier) {
      return Rule::covers(use, earlier) && order_.reaches(earlier.node, use.node);
    });
    spot.uses.push_back(use);
  }
}

}  // namespace inlane
