#include "passes/driver_view.hpp"

#include <algorithm>
#include <utility>

#include "capture/error.hpp"

namespace inlane {
namespace {

using List = DriverView::List;

constexpr std::size_t kMostDirectChildren = 6;
constexpr std::uint64_t kLargestSmallMemset = 4096;

// Copies within a device and large memsets run as kernels. All other kinds behave alike.
bool runs_as_kernel(const Work& work) {
  return work.kind == NodeKind::kKernel ||
         (work.kind == NodeKind::kMemset && work.bytes > kLargestSmallMemset) ||
         (work.kind == NodeKind::kMemcpy && work.attributes.contains(kWithinDevice));
}

// Removes and returns the wanted items, last first. The list's last item fills each gap.
template <class Wanted>
List take(List& items, Wanted wanted) {
  List taken;
  for (std::size_t i = items.size(); i-- > 0;) {
    if (wanted(items[i])) {
      taken.push_back(std::exchange(items[i], items.back()));
      items.pop_back();
    }
  }
  return taken;
}

class Builder {
 public:
  Builder(const FlatGraph& graph, std::span<const NodeIndex> creation)
      : graph_(graph), creation_(creation), size_(graph.dag.size()), nodes_(size_) {}

  DriverView build() {
    view_.vertices.reserve(size_ + size_ / 2);
    view_.vertices.resize(size_);
    for (const NodeIndex node : creation_) {
      nodes_[node].kernel = runs_as_kernel(*graph_.work[node]);
      for (const NodeIndex parent : graph_.dag.parents(node)) {
        if (children(parent).empty() || children(parent).back() != node) {
          connect(parent, node);
        }
      }
    }
    for (const NodeIndex node : creation_) {
      drop_if_empty(node);
    }
    const Order order = visiting_order();
    classify(order);
    view_.order.reserve(view_.vertices.capacity());
    for (const NodeIndex node : order) {
      if (children(node).size() > 1 || !graph_.programmatic.empty() || has_merge_child(node)) {
        add_helpers(node);
      }
      append_with_helpers(node);
    }
    return std::move(view_);
  }

 private:
  struct State {
    List parents;
    std::size_t source = 0;  // when the latest unchained node that reaches it through chained ones is visited
    bool kernel = false;
    bool dropped = false;
    bool merge = false;    // chained, from parents that differ in `source`
    bool claimed = false;  // by a programmatic edge
    bool demoted = false;  // its further programmatic edges count as full ones
    bool early = false;    // of the node being served: started by a programmatic edge
  };

  List& children(NodeIndex node) { return view_.vertices[node].children; }
  [[nodiscard]] bool chained(NodeIndex node) const { return view_.vertices[node].chained; }
  [[nodiscard]] bool merge(NodeIndex node) const { return node < size_ && nodes_[node].merge; }
  [[nodiscard]] bool early(NodeIndex node) const { return node < size_ && nodes_[node].early; }
  bool has_merge_child(NodeIndex node) {
    return std::ranges::any_of(children(node), [&](NodeIndex child) { return merge(child); });
  }

  void connect(NodeIndex parent, NodeIndex child) {
    children(parent).push_back(child);
    nodes_[child].parents.push_back(parent);
  }

  // An empty node is bridged, unless it has several parents and several children.
  void drop_if_empty(NodeIndex node) {
    List& parents = nodes_[node].parents;
    if (graph_.work[node]->kind != NodeKind::kEmpty || (parents.size() > 1 && children(node).size() > 1)) {
      return;
    }
    const auto is_node = [&](NodeIndex other) { return other == node; };
    if (std::ranges::any_of(parents, is_node)) {
      throw InputError("the graph has a cycle");
    }
    for (const NodeIndex parent : parents) {
      for (const NodeIndex child : children(node)) {
        if (std::ranges::count(nodes_[child].parents, parent) == 0) {
          connect(parent, child);
        }
      }
      take(children(parent), is_node);
    }
    for (const NodeIndex child : children(node)) {
      take(nodes_[child].parents, is_node);
    }
    parents.clear();
    children(node).clear();
    nodes_[node].dropped = true;
  }

  // Creation order, except that a node whose parents came later follows them as soon as it can.
  Order visiting_order() {
    // Besides its parents, each node waits for its own turn.
    std::vector<std::size_t> waiting(size_);
    std::ranges::transform(nodes_, waiting.begin(),
                           [](const State& node) { return node.parents.size() + 1; });
    Order order;
    order.reserve(size_);
    const auto release = [&](NodeIndex node) {
      if (--waiting[node] == 0) {
        order.push_back(node);
      }
    };
    std::size_t done = 0;
    for (const NodeIndex node : creation_) {
      for (release(node); done < order.size(); ++done) {
        std::ranges::for_each(children(order[done]), release);
      }
    }
    if (order.size() != size_) {
      throw InputError("the graph has a cycle");
    }
    std::erase_if(order, [&](NodeIndex node) { return nodes_[node].dropped; });
    return order;
  }

  void classify(const Order& order) {
    for (std::size_t position = 0; position < order.size(); ++position) {
      State& node = nodes_[order[position]];
      const bool is_chained =
          node.kernel && !node.parents.empty() &&
          std::ranges::all_of(node.parents, [&](NodeIndex parent) { return nodes_[parent].kernel; });
      view_.vertices[order[position]].chained = is_chained;
      node.source = is_chained ? nodes_[node.parents.front()].source : position;
      for (std::size_t i = 1; is_chained && i < node.parents.size(); ++i) {
        const std::size_t other = nodes_[node.parents[i]].source;
        node.merge = node.merge || other != node.source;
        node.source = std::max(node.source, other);
      }
    }
  }

  // Returns the children whose edges from `node` count as programmatic, and marks them early.
  List claim_early_children(NodeIndex node) {
    List offered;
    List unclaimed;
    for (const NodeIndex child : children(node)) {
      if (chained(child) && !merge(child) && !nodes_[child].demoted &&
          std::ranges::binary_search(graph_.programmatic, Dag::Arc(node, child))) {
        (nodes_[child].claimed ? offered : unclaimed).push_back(child);
      }
    }
    if (unclaimed.empty() && !offered.empty()) {
      unclaimed.push_back(offered.front());
    }
    for (const NodeIndex child : unclaimed) {
      nodes_[child].claimed = nodes_[child].early = true;
      nodes_[child].demoted = unclaimed.size() > 1;
    }
    return unclaimed;
  }

  NodeIndex helper(List targets) {
    view_.vertices.push_back({std::move(targets), true});
    return static_cast<NodeIndex>(view_.vertices.size() - 1);
  }

  // Moves the wanted children to the end, as one: a, b and c become helper(a, helper(b, c)).
  void fold(List& list, const List& wanted) {
    if (wanted.empty()) {
      return;
    }
    List sorted = wanted;
    std::ranges::sort(sorted);
    take(list, [&](NodeIndex child) { return std::ranges::binary_search(sorted, child); });
    NodeIndex ladder = wanted.back();
    for (std::size_t i = wanted.size() - 1; i-- > 0;) {
      ladder = helper({wanted[i], ladder});
    }
    list.push_back(ladder);
  }

  void add_helpers(NodeIndex node) {
    const List early_children = claim_early_children(node);
    const auto direct =
        std::ranges::count_if(children(node), [&](NodeIndex c) { return chained(c) && !merge(c); });
    const bool wide =
        static_cast<std::size_t>(direct) + (has_merge_child(node) ? 1 : 0) > kMostDirectChildren;
    List list = std::move(children(node));
    if (List gathered =
            take(list, [&](NodeIndex c) { return merge(c) || (wide && chained(c) && !early(c)); });
        !gathered.empty()) {
      list.push_back(helper(std::move(gathered)));
    }
    // One place is for the early children, or else for the first chained one. The rest share the other.
    List first;
    List rest;
    for (const NodeIndex child : list) {
      if (chained(child)) {
        (early(child) || (early_children.empty() && first.empty()) ? first : rest).push_back(child);
      }
    }
    if (first.size() > 1) {
      fold(list, first);
    }
    fold(list, rest);
    children(node) = std::move(list);
    for (const NodeIndex child : early_children) {
      nodes_[child].early = false;
    }
  }

  void append_with_helpers(NodeIndex node) {
    Order& order = view_.order;
    order.push_back(node);
    for (std::size_t i = order.size() - 1; i < order.size(); ++i) {
      std::ranges::copy_if(children(order[i]), std::back_inserter(order),
                           [&](NodeIndex c) { return c >= size_; });
    }
  }

  const FlatGraph& graph_;
  std::span<const NodeIndex> creation_;
  NodeIndex size_;
  std::vector<State> nodes_;
  DriverView view_;
};

}  // namespace

DriverView driver_view(const FlatGraph& graph, std::span<const NodeIndex> creation) {
  return Builder(graph, creation).build();
}

}  // namespace inlane
