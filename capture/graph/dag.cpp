#include "capture/graph/dag.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/push_relabel_max_flow.hpp>
#include <boost/graph/topological_sort.hpp>
#include <boost/iterator/counting_iterator.hpp>
#include <boost/iterator/transform_iterator.hpp>
#include <numeric>

#include "capture/support/error.hpp"

namespace inlane {
namespace {

// Lets Boost.Graph's algorithms walk a Dag as it is. Edges lead from a child to its parents, because a
// depth-first search finishes their targets first.
struct Upward {
  struct Arc {
    NodeIndex parent = 0;
    NodeIndex child = 0;
    bool operator==(const Arc&) const = default;
  };
  struct ArcTo {
    NodeIndex child = 0;
    Arc operator()(NodeIndex parent) const { return {parent, child}; }
  };
  struct traversal_category : boost::incidence_graph_tag, boost::vertex_list_graph_tag {};

  using vertex_descriptor = NodeIndex;
  using edge_descriptor = Arc;
  using vertex_iterator = boost::counting_iterator<NodeIndex>;
  using out_edge_iterator = boost::transform_iterator<ArcTo, const NodeIndex*>;
  using directed_category = boost::directed_tag;
  using edge_parallel_category = boost::allow_parallel_edge_tag;
  using vertices_size_type = NodeIndex;
  using degree_size_type = std::size_t;

  static NodeIndex null_vertex() { return std::numeric_limits<NodeIndex>::max(); }

  [[maybe_unused]] friend NodeIndex num_vertices(const Upward& graph) { return graph.dag.size(); }
  friend std::pair<vertex_iterator, vertex_iterator> vertices(const Upward& graph) {
    return {0, graph.dag.size()};
  }
  [[maybe_unused]] friend NodeIndex source(edge_descriptor arc, const Upward& /*graph*/) { return arc.child; }
  friend NodeIndex target(edge_descriptor arc, const Upward& /*graph*/) { return arc.parent; }
  [[maybe_unused]] friend std::size_t out_degree(NodeIndex node, const Upward& graph) {
    return graph.dag.parents(node).size();
  }
  friend std::pair<out_edge_iterator, out_edge_iterator> out_edges(NodeIndex node, const Upward& graph) {
    const std::span<const NodeIndex> parents = graph.dag.parents(node);
    return {out_edge_iterator(parents.data(), {node}),
            out_edge_iterator(parents.data() + parents.size(), {node})};
  }

  const Dag& dag;
};

// Where the edges into and out of a node attach once child graphs are inlined.
struct Ends {
  using List = boost::container::small_vector<NodeIndex, 1>;
  List roots;
  List sinks;
};

struct Flattener {
  std::vector<const Work*> work;
  std::vector<NodeKind> kinds;
  std::vector<Dag::Arc> arcs;
  std::vector<Dag::Arc> programmatic;

  Ends add(const Graph& graph, const Dag& edges, Order& first) {
    std::vector<Ends> ends(graph.nodes.size());
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
      const Node& node = graph.nodes[i];
      first.push_back(static_cast<NodeIndex>(work.size()));
      if (node.bodies.empty() || node.bodies[0].nodes.empty()) {
        ends[i] = {{first[i]}, {first[i]}};
        work.push_back(&node.work);
        kinds.push_back(node.work.kind);
      } else {
        Order nested;
        ends[i] = add(node.bodies[0], Dag(node.bodies[0]), nested);
      }
    }
    first.push_back(static_cast<NodeIndex>(work.size()));

    Ends outer;
    for (NodeIndex i = 0; i < edges.size(); ++i) {
      for (const NodeIndex parent : edges.parents(i)) {
        connect(ends[parent].sinks, ends[i].roots);
      }
      note_programmatic(graph.nodes[i], first[i], first);
      if (edges.parents(i).empty()) {
        std::ranges::copy(ends[i].roots, std::back_inserter(outer.roots));
      }
      if (edges.children(i).empty()) {
        std::ranges::copy(ends[i].sinks, std::back_inserter(outer.sinks));
      }
    }
    return outer;
  }

  void note_programmatic(const Node& node, NodeIndex number, const Order& first) {
    for (const Edge& edge : node.parents) {
      if (edge.data.type != 0) {
        programmatic.emplace_back(first[edge.from], number);
      }
    }
  }

  void connect(const Ends::List& sinks, const Ends::List& roots) {
    for (const NodeIndex root : roots) {
      for (const NodeIndex sink : sinks) {
        arcs.emplace_back(sink, root);
      }
    }
  }
};

}  // namespace

Dag::Dag(std::size_t size, std::span<const Arc> arcs)
    : parents_{std::vector<std::uint32_t>(size + 1), Order(arcs.size())} {
  for (const auto& [parent, child] : arcs) {
    ++parents_.starts[child];
  }
  std::partial_sum(parents_.starts.begin(), parents_.starts.end(), parents_.starts.begin());
  for (std::size_t i = arcs.size(); i-- > 0;) {
    parents_.items[--parents_.starts[arcs[i].second]] = arcs[i].first;
  }
  list_children();
}

Dag::Dag(std::vector<std::uint32_t> starts, Order parents) : parents_{std::move(starts), std::move(parents)} {
  list_children();
}

void Dag::list_children() {
  children_ = {std::vector<std::uint32_t>(parents_.starts.size()), Order(parents_.items.size())};
  for (const NodeIndex parent : parents_.items) {
    ++children_.starts[parent];
  }
  std::partial_sum(children_.starts.begin(), children_.starts.end(), children_.starts.begin());
  for (NodeIndex child = size(); child-- > 0;) {
    for (const NodeIndex parent : parents(child)) {
      children_.items[--children_.starts[parent]] = child;
    }
  }
}

Order sinks_of(const Dag& dag) {
  Order sinks;
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    if (dag.children(node).empty()) {
      sinks.push_back(node);
    }
  }
  return sinks;
}

Order topological_order(const Dag& dag) {
  Order order = present_order(dag.size());
  if (std::ranges::all_of(order,
                          [&](NodeIndex n) { return dag.children(n).empty() || dag.children(n)[0] > n; })) {
    return order;  // as in every capture
  }
  const Upward upward{dag};
  order.clear();
  std::vector<boost::default_color_type> colors(dag.size());
  try {
    boost::topological_sort(
        upward, std::back_inserter(order),
        boost::color_map(colors.data()).vertex_index_map(boost::typed_identity_property_map<NodeIndex>()));
  } catch (const boost::not_a_dag&) {
    throw InputError("the graph has a cycle");
  }
  return order;
}

// By Dilworth's theorem the width is the node count less a maximum matching of nodes to descendants. An
// unbounded edge from each node's entry to its exit lets a match pass through it, which spares building the
// transitive closure.
std::size_t width(const Dag& dag) {
  using Traits = boost::adjacency_list_traits<boost::vecS, boost::vecS, boost::directedS>;
  struct Pipe {
    std::int64_t capacity = 0;
    std::int64_t residual = 0;
    Traits::edge_descriptor reverse{};
  };
  const std::size_t size = dag.size();
  const std::size_t source = 2 * size;
  const std::size_t sink = source + 1;
  boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, boost::no_property, Pipe> network(sink +
                                                                                                      1);
  const auto connect = [&](std::size_t from, std::size_t to, std::size_t capacity) {
    const auto forward = boost::add_edge(from, to, Pipe{static_cast<std::int64_t>(capacity)}, network).first;
    network[forward].reverse = boost::add_edge(to, from, Pipe{0, 0, forward}, network).first;
  };
  for (NodeIndex node = 0; node < size; ++node) {
    connect(source, size + node, 1);
    connect(node, sink, 1);
    connect(node, size + node, size);
    for (const NodeIndex child : dag.children(node)) {
      connect(size + node, child, size);
    }
  }
  const std::int64_t matched = boost::push_relabel_max_flow(
      network, source, sink, get(&Pipe::capacity, network), get(&Pipe::residual, network),
      get(&Pipe::reverse, network), get(boost::vertex_index, network));
  return size - static_cast<std::size_t>(matched);
}

FlatGraph flatten(const Graph& graph) { return flatten(graph, Dag(graph)); }

FlatGraph flatten(const Graph& graph, const Dag& edges) {
  Order first;
  Flattener flat;
  flat.add(graph, edges, first);
  std::ranges::sort(flat.programmatic);
  return {Dag(flat.work.size(), flat.arcs), std::move(first), std::move(flat.work), std::move(flat.kinds),
          std::move(flat.programmatic)};
}

Graph inlined(const Graph& graph) {
  if (!has_child_graphs(graph)) {
    return graph;
  }
  const FlatGraph flat = flatten(graph);
  Graph result{.sites = graph.sites};
  for (std::size_t outer = 0; outer < graph.nodes.size(); ++outer) {
    for (NodeIndex inner = flat.first[outer]; inner < flat.first[outer + 1]; ++inner) {
      Node node{graph.nodes[outer].id, *flat.work[inner], {}, {}, graph.nodes[outer].stray};
      for (const NodeIndex parent : flat.dag.parents(inner)) {
        const bool early = std::ranges::binary_search(flat.programmatic, Dag::Arc(parent, inner));
        node.parents.push_back({parent, early ? EdgeData{1, 0, 1} : EdgeData{}});
      }
      if (flat.work[inner] != &graph.nodes[outer].work) {
        node.work.site.reset();
      }
      result.nodes.push_back(std::move(node));
    }
  }
  return result;
}

}  // namespace inlane
