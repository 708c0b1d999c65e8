#include "passes/rewrites/scratch_stream.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "capture/graph/reachability.hpp"
#include "passes/strays/stray_verdict.hpp"

namespace inlane {
namespace {

// Visits the steps in the program's order. Every edge, old or new, points forward in it, so no cycle can
// form.
class Inserter {
 public:
  Inserter(const Graph& graph, const Timeline& timeline, const std::vector<Verdict>& verdicts)
      : graph_(graph), timeline_(timeline), result_(graph), order_(graph.nodes.size() + graph.strays.size()) {
    for (const Timeline::Step& step : timeline.steps()) {
      if (!step.is_stray) {
        node_of_.emplace_back(step.index);
        on_stream_[graph.nodes[step.index].work.stream].push_back(step.index);
      } else if (verdicts[step.index].moves()) {
        const auto id = static_cast<NodeIndex>(result_.nodes.size());
        node_of_.emplace_back(id);
        result_.nodes.push_back({id, graph.strays[step.index].work, {}, {}, step.index});
        result_.nodes.back().work.stream = verdicts[step.index].stream;
      } else {
        node_of_.emplace_back();
      }
    }
  }

  Graph run() {
    for (std::size_t step = 0; step < node_of_.size(); ++step) {
      if (const std::optional<NodeIndex> id = node_of_[step]) {
        Node& node = result_.nodes[*id];
        if (node.stray) {
          place_on_stream(node, graph_.strays[*node.stray].position);
          order_against_users(step, *id);
        }
        settle(node);
      }
    }
    return std::move(result_);
  }

 private:
  // What `anchor` waits for among the first `position` nodes: its stream's frontier at the time of the stray.
  [[nodiscard]] Order frontier_before(NodeIndex anchor, NodeIndex position) const {
    Order frontier;
    Order pending = {anchor};
    std::set<NodeIndex> seen;
    for (std::size_t i = 0; i < pending.size(); ++i) {
      for (const Edge& edge : graph_.nodes[pending[i]].parents) {
        if (seen.insert(edge.from).second) {
          (edge.from < position ? frontier : pending).push_back(edge.from);
        }
      }
    }
    return frontier;
  }

  void place_on_stream(const Node& node, NodeIndex position) {
    Order& wanted = wanted_[node.id];
    if (const auto [previous, is_first] = last_added_.try_emplace(node.work.stream, node.id); !is_first) {
      wanted.push_back(std::exchange(previous->second, node.id));
    }
    const Order& stream = on_stream_[node.work.stream];
    if (const auto next = std::ranges::lower_bound(stream, position); next != stream.end()) {
      std::ranges::copy(frontier_before(*next, position), std::back_inserter(wanted));
      wanted_[*next].push_back(node.id);
    } else if (!stream.empty()) {
      wanted.push_back(stream.back());
    }
  }

  void order_against_users(std::size_t step, NodeIndex id) {
    for (const Access& access : timeline_.steps()[step].accesses) {
      // Another added writer of the same address is ordered against all that lies beyond it.
      const auto visit = [&](auto&& uses, auto connect) {
        for (const Timeline::Use& use : uses) {
          if (const std::optional<NodeIndex> other = node_of_[use.step]) {
            connect(*other);
            if (result_.nodes[*other].stray && use.access->writes() &&
                use.access->address == access.address && use.access->bytes == access.bytes &&
                use.access->buffer == access.buffer) {
              return;
            }
          }
        }
      };
      visit(std::views::reverse(timeline_.before(step, access)),
            [&](NodeIndex other) { wanted_[id].push_back(other); });
      visit(timeline_.after(step, access), [&](NodeIndex other) { wanted_[other].push_back(id); });
    }
  }

  // Driver 580 can lose the order through a disabled memset, and an update may disable an added node.
  [[nodiscard]] bool stands_for(NodeIndex parent, NodeIndex other) const {
    const Node& node = result_.nodes[parent];
    if (node.stray && node.work.kind == NodeKind::kMemset) {
      return false;
    }
    return order_.reaches(other, parent);
  }

  // Implied edges would open lanes, so a node gets the wanted parents that no other parent stands for. It
  // loses an old parent only to a new one that waits for it directly.
  void settle(Node& node) {
    EdgeList& parents = node.parents;
    for (const NodeIndex parent : wanted_[node.id]) {
      if (std::ranges::any_of(parents, [&](const Edge& edge) {
            return edge.from == parent || stands_for(edge.from, parent);
          })) {
        continue;
      }
      const auto replaced = [&](const Edge& edge) {
        const bool is_new = node.stray || result_.nodes[edge.from].stray;
        return stands_for(parent, edge.from) &&
               (is_new || std::ranges::count(result_.nodes[parent].parents, Edge{edge.from}) > 0);
      };
      const auto place = std::ranges::find_if(parents, replaced) - parents.begin();
      erase_edges(parents, replaced);
      parents.insert(parents.begin() + place, {parent});
    }
    Order ids;
    std::ranges::transform(parents, std::back_inserter(ids), &Edge::from);
    order_.add(node.id, ids);
  }

  const Graph& graph_;
  const Timeline& timeline_;
  Graph result_;
  Reachability order_;
  std::vector<std::optional<NodeIndex>> node_of_;  // by step
  std::map<std::optional<StreamIndex>, Order> on_stream_;
  std::map<std::optional<StreamIndex>, NodeIndex> last_added_;
  std::map<NodeIndex, Order> wanted_;  // further parents
};

}  // namespace

std::optional<Graph> scratch_stream(const Graph& graph) {
  if (graph.strays.empty() ||
      std::ranges::any_of(graph.nodes, [](const Node& node) { return node.stray.has_value(); })) {
    return std::nullopt;
  }
  const Timeline timeline(graph);
  const std::vector<Verdict> verdicts = judge_strays(graph, timeline);
  if (std::ranges::none_of(verdicts, &Verdict::moves)) {
    return std::nullopt;
  }
  return Inserter(graph, timeline, verdicts).run();
}

}  // namespace inlane
