#include "passes/model/driver_view.hpp"

#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <utility>

#include "capture/support/error.hpp"

namespace inlane {
namespace {

using List = boost::container::small_vector<NodeIndex, kFitted.most_direct_children>;

bool runs_as_kernel(const FlatGraph& graph, NodeIndex node) {
  return graph.kinds[node] == NodeKind::kKernel || inlane::runs_as_kernel(*graph.work[node]);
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

// An empty node is bridged, unless it has several parents and several children. Returns whether it was.
bool bridge(NodeIndex node, std::vector<List>& parents, std::vector<List>& children) {
  if (parents[node].size() > 1 && children[node].size() > 1) {
    return false;
  }
  const auto is_node = [&](NodeIndex other) { return other == node; };
  if (std::ranges::any_of(parents[node], is_node)) {
    throw InputError("the graph has a cycle");
  }
  for (const NodeIndex parent : parents[node]) {
    for (const NodeIndex child : children[node]) {
      if (std::ranges::count(parents[child], parent) == 0) {
        children[parent].push_back(child);
        parents[child].push_back(parent);
      }
    }
    take(children[parent], is_node);
  }
  for (const NodeIndex child : children[node]) {
    take(parents[child], is_node);
  }
  parents[node].clear();
  children[node].clear();
  return true;
}

Order order_of_visits(NodeIndex size, auto parent_count, auto children) {
  Order order(size);
  std::vector<std::uint32_t> released(size);  // by its parents, and by its own turn
  std::uint32_t listed = 0;
  const auto release = [&](NodeIndex node) {
    if (released[node]++ == parent_count(node)) {
      order[listed++] = node;
    }
  };
  std::uint32_t done = 0;
  for (NodeIndex node = 0; node < size; ++node) {
    for (release(node); done < listed; ++done) {
      std::ranges::for_each(children(order[done]), release);
    }
  }
  if (listed != size) {
    throw InputError("the graph has a cycle");
  }
  return order;
}

class Builder {
 public:
  Builder(const FlatGraph& graph, std::span<const NodeIndex> creation)
      : graph_(graph), creation_(creation), size_(graph.dag.size()), nodes_(size_) {}

  DriverView build() {
    list_children();
    if (has_empty_nodes_) {
      bridge_empty_nodes();
    }
    Order order = topological_ ? present_order(size_)
                               : order_of_visits(
                                     size_, [&](NodeIndex node) { return view_.vertices[node].parents; },
                                     [&](NodeIndex node) { return children(node); });
    classify_all(order);
    if (has_empty_nodes_) {
      std::erase_if(order, [&](NodeIndex node) { return nodes_[node].dropped; });
    }
    view_.order.reserve(view_.vertices.capacity());
    auto listed = order.begin();
    for (auto next = order.begin(); next != order.end();) {
      const NodeIndex node = *next++;
      if (children(node).size() > 2 || !graph_.programmatic.empty() ||
          (has_merges_ && !has_plain_children(node))) {
        view_.order.insert(view_.order.end(), std::exchange(listed, next), next);
        add_helpers(node);
        append_helpers();
      }
    }
    view_.order.insert(view_.order.end(), listed, order.end());
    return std::move(view_);
  }

 private:
  struct State {
    // When the latest unchained node that reaches it through chained ones is visited.
    std::uint32_t source = 0;
    bool reached = false;      // by a parent
    bool after_other = false;  // some parent is no kernel
    bool dropped = false;
    bool merge = false;    // chained, from parents that differ in `source`
    bool claimed = false;  // by a programmatic edge
    bool demoted = false;  // its further programmatic edges count as full ones
    bool early = false;    // of the node being served: started by a programmatic edge
  };

  [[nodiscard]] std::span<const NodeIndex> children(NodeIndex node) const { return view_.children(node); }
  [[nodiscard]] bool chained(NodeIndex node) const { return view_.vertices[node].chained; }
  [[nodiscard]] bool merge(NodeIndex node) const { return node < size_ && nodes_[node].merge; }
  [[nodiscard]] bool early(NodeIndex node) const { return node < size_ && nodes_[node].early; }
  [[nodiscard]] bool has_plain_children(NodeIndex node) const {
    return std::ranges::none_of(children(node), [&](NodeIndex child) { return merge(child); });
  }

  void set_children(NodeIndex node, const auto& list) {
    view_.vertices[node].first = static_cast<std::uint32_t>(view_.targets.size());
    view_.vertices[node].count = static_cast<std::uint32_t>(list.size());
    view_.targets.insert(view_.targets.end(), list.begin(), list.end());
  }

  void list_children() {
    const Order position = positions_in(creation_);
    view_.vertices.reserve(size_ + size_ / 2);
    view_.vertices.resize(size_);
    std::uint32_t total = 0;
    for (NodeIndex node = 0; node < size_; ++node) {
      view_.vertices[node].first = total;
      total += static_cast<std::uint32_t>(graph_.dag.children(creation_[node]).size());
    }
    view_.targets.reserve(total + total / 2);
    view_.targets.resize(total);
    for (NodeIndex node = 0; node < size_; ++node) {
      for (const NodeIndex given : graph_.dag.parents(creation_[node])) {
        DriverView::Vertex& parent = view_.vertices[position[given]];
        if (parent.count == 0 || view_.targets[parent.first + parent.count - 1] != node) {
          view_.targets[parent.first + parent.count++] = node;
          ++view_.vertices[node].parents;
          topological_ &= position[given] < node;
        }
      }
    }
  }

  void bridge_empty_nodes() {
    const Order position = positions_in(creation_);
    std::vector<List> parents(size_);
    std::vector<List> lists(size_);
    for (NodeIndex node = 0; node < size_; ++node) {
      for (const NodeIndex given : graph_.dag.parents(creation_[node])) {
        if (List& siblings = lists[position[given]]; siblings.empty() || siblings.back() != node) {
          siblings.push_back(node);
          parents[node].push_back(position[given]);
        }
      }
    }
    for (NodeIndex node = 0; node < size_; ++node) {
      nodes_[node].dropped =
          graph_.kinds[creation_[node]] == NodeKind::kEmpty && bridge(node, parents, lists);
    }
    view_.targets.clear();
    for (NodeIndex node = 0; node < size_; ++node) {
      set_children(node, lists[node]);
      view_.vertices[node].parents = static_cast<std::uint32_t>(parents[node].size());
    }
  }

  void classify_all(const Order& order) {
    // With only kernels and one root, there are no merges.
    if (std::ranges::count(graph_.kinds, NodeKind::kKernel) == size_ &&
        std::ranges::count(view_.vertices, 0, &DriverView::Vertex::parents) == 1) {
      for (DriverView::Vertex& vertex : view_.vertices) {
        vertex.chained = vertex.parents > 0;
      }
      return;
    }
    for (std::uint32_t turn = 0; turn < size_; ++turn) {
      classify(order[turn], turn);
    }
  }

  // Its parents have told it about themselves, and it tells its children.
  void classify(NodeIndex vertex, std::uint32_t turn) {
    State& node = nodes_[vertex];
    const bool is_kernel = runs_as_kernel(graph_, creation_[vertex]);
    const bool is_chained = is_kernel && node.reached && !node.after_other;
    view_.vertices[vertex].chained = is_chained;
    node.merge = node.merge && is_chained;
    has_merges_ |= node.merge;
    node.source = is_chained ? node.source : turn;
    for (const NodeIndex index : children(vertex)) {
      State& child = nodes_[index];
      child.merge = child.merge || (child.reached && child.source != node.source);
      child.source = std::max(child.source, node.source);
      child.after_other = child.after_other || !is_kernel;
      child.reached = true;
    }
  }

  // Returns the children whose edges from `node` count as programmatic, and marks them early.
  List claim_early_children(NodeIndex node) {
    List offered;
    List unclaimed;
    for (const NodeIndex child : children(node)) {
      if (chained(child) && !merge(child) && !nodes_[child].demoted &&
          std::ranges::binary_search(graph_.programmatic, Dag::Arc(creation_[node], creation_[child]))) {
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

  NodeIndex helper(const auto& targets) {
    const auto vertex = static_cast<NodeIndex>(view_.vertices.size());
    view_.vertices.push_back({.parents = 1, .chained = true});
    set_children(vertex, targets);
    return vertex;
  }

  // a, b and c become helper(a, helper(b, c)).
  NodeIndex ladder(const List& targets) {
    NodeIndex top = targets.back();
    for (std::size_t i = targets.size() - 1; i-- > 0;) {
      top = helper(std::array{targets[i], top});
    }
    return top;
  }

  // Moves the wanted children to the end, as one ladder.
  void fold(List& list, const List& wanted) {
    if (wanted.empty()) {
      return;
    }
    List sorted = wanted;
    std::ranges::sort(sorted);
    take(list, [&](NodeIndex child) { return std::ranges::binary_search(sorted, child); });
    list.push_back(ladder(wanted));
  }

  void add_helpers(NodeIndex node) {
    // The usual case of what follows. Such a node only gets here with more than two children.
    if (const auto all = children(node);
        graph_.programmatic.empty() && all.size() <= kFitted.most_direct_children &&
        std::ranges::all_of(all, [&](NodeIndex c) { return chained(c) && !merge(c); })) {
      const NodeIndex rest = ladder({all.begin() + 1, all.end()});
      view_.targets[view_.vertices[node].first + 1] = rest;
      view_.vertices[node].count = 2;
      return;
    }
    const List early_children = claim_early_children(node);
    const auto direct =
        std::ranges::count_if(children(node), [&](NodeIndex c) { return chained(c) && !merge(c); });
    const bool wide =
        static_cast<std::size_t>(direct) + (has_plain_children(node) ? 0 : 1) > kFitted.most_direct_children;
    List list(children(node).begin(), children(node).end());
    if (const List gathered =
            take(list, [&](NodeIndex c) { return merge(c) || (wide && chained(c) && !early(c)); });
        !gathered.empty()) {
      list.push_back(helper(gathered));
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
    set_children(node, list);
    for (const NodeIndex child : early_children) {
      nodes_[child].early = false;
    }
  }

  // Those of the last node.
  void append_helpers() {
    Order& order = view_.order;
    for (std::size_t i = order.size() - 1; i < order.size(); ++i) {
      std::ranges::copy_if(children(order[i]), std::back_inserter(order),
                           [&](NodeIndex c) { return c >= size_; });
    }
  }

  const FlatGraph& graph_;
  std::span<const NodeIndex> creation_;
  NodeIndex size_;
  std::vector<State> nodes_;
  bool has_empty_nodes_ = std::ranges::count(graph_.kinds, NodeKind::kEmpty) > 0;
  bool topological_ = true;
  bool has_merges_ = false;
  DriverView view_;
};

}  // namespace

bool is_slow_memset(const Work& work) {
  return work.kind == NodeKind::kMemset && work.bytes <= kFitted.largest_small_memset &&
         !work.attributes.contains(kRows);
}

bool runs_as_kernel(const Work& work) {
  return work.kind == NodeKind::kKernel || (work.kind == NodeKind::kMemset && !is_slow_memset(work)) ||
         (work.kind == NodeKind::kMemcpy && work.attributes.contains(kWithinDevice));
}

Order visiting_order(const Dag& dag) {
  return order_of_visits(
      dag.size(), [&](NodeIndex node) { return dag.parents(node).size(); },
      [&](NodeIndex node) { return dag.children(node); });
}

DriverView driver_view(const FlatGraph& graph, std::span<const NodeIndex> order) {
  if (order.size() == graph.dag.size()) {
    return Builder(graph, order).build();
  }
  Order creation;
  creation.reserve(graph.dag.size());
  for (const NodeIndex node : order) {
    for (NodeIndex inner = graph.first[node]; inner < graph.first[node + 1]; ++inner) {
      creation.push_back(inner);
    }
  }
  return Builder(graph, creation).build();
}

}  // namespace inlane
