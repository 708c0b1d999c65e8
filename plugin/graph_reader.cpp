#include "plugin/graph_reader.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "capture/error.hpp"
#include "plugin/calls.hpp"
#include "plugin/driver.hpp"
#include "plugin/node_reader.hpp"
#include "plugin/process.hpp"

namespace inlane {
namespace {

bool is_temporary(const Touch& touch, const StrayNote& note) {
  const Buffer& buffer = touch.access.buffer;
  const bool from_cache = buffer.kind == BufferKind::kTensor || buffer.kind == BufferKind::kStreamOrdered;
  return touch.block && !buffer.pooled &&
         (touch.block->freed || (from_cache && buffer.generation > note.generation));
}

// A freed tensor stays in PyTorch's cache, and the graph's own allocations come back with each launch.
bool is_lost(const MemoryMap& memory, const Touch& touch) {
  const BlockRef freed =
      touch.block && touch.access.trusted() ? memory.gone(touch.block, touch.access.address) : nullptr;
  return freed && freed->buffer.kind != BufferKind::kTensor;
}

HandleMap<CUgraphNode, NodeIndex> index_of(const std::vector<CUgraphNode>& nodes) {
  HandleMap<CUgraphNode, NodeIndex> index(nodes.size());
  for (NodeIndex i = 0; i < nodes.size(); ++i) {
    index.emplace(nodes[i], i);
  }
  return index;
}

NodeReader::Detail detail_for(const ReadOptions& options) {
  if (options.all_attributes) {
    return NodeReader::Detail::kAllAttributes;
  }
  return options.bare ? NodeReader::Detail::kBare : NodeReader::Detail::kNames;
}

class GraphReader {
 public:
  explicit GraphReader(const ReadOptions& options)
      : options_(options),
        notes_(options.capture == nullptr ? nullptr : options.capture->notes.get()),
        nodes_(options.shared, detail_for(options)) {}

  Graph read(CUgraph handle) {
    Graph graph = read_nested(handle, options_.capture == nullptr ? nullptr : &options_.capture->record, 0);
    if (options_.accesses && notes_ != nullptr) {
      add_strays(graph);
    }
    graph.sites.resize(sites_.size());
    for (const auto& [site, index] : sites_) {
      graph.sites[index] = site;
    }
    return graph;
  }

 private:
  Graph read_nested(CUgraph handle, const CaptureRecord* capture, int depth) {
    if (depth > kMaxNesting) {
      throw InputError("its child graphs nest more than " + std::to_string(kMaxNesting) + " deep");
    }
    Shape shape = read_shape(handle);
    if (capture != nullptr) {
      capture->annotate(shape.graph, shape.handles(), !options_.bare);
    }
    for (Node& node : shape.graph.nodes) {
      outer_ = depth == 0 ? node.id : outer_;
      read_node(shape.nodes[node.id], node.work.stream && capture != nullptr ? context_of(*capture) : nullptr,
                depth, node);
    }
    return std::move(shape.graph);
  }

  void read_node(CUgraphNode handle, CUcontext context, int depth, Node& node) {
    const auto stream = node.work.stream;
    node.work = nodes_.read(handle, context);
    node.work.stream = stream;
    if (node.work.kind == NodeKind::kChildGraph) {
      const Graph& body =
          node.bodies.emplace_back(read_nested(driver::child_graph(handle), nullptr, depth + 1));
      node.work.may_wait =
          std::ranges::any_of(body.nodes, [](const Node& inner) { return inner.work.may_wait; });
    }
    if (options_.all_attributes && node.work.kind == NodeKind::kKernel &&
        std::ranges::any_of(node.parents, [](const Edge& edge) { return edge.data.type != 0; })) {
      if (const auto version = driver::try_ptx_version(driver::kernel_params(handle).func)) {
        node.work.attributes[kPtxVersion] = *version;
      }
    }
    if (options_.accesses) {
      read_accesses(handle, depth == 0 ? notes_ : nullptr, depth > 0, node);
    }
  }

  void read_accesses(CUgraphNode handle, const CaptureNotes* notes, bool in_child, Node& node) {
    const std::optional<Call> call = call_of(handle);
    if (!call) {
      return;
    }
    const NodeNote* note =
        notes != nullptr && notes->nodes.contains(handle) ? &notes->nodes.at(handle) : nullptr;
    // Before the first stray there are only notes under the checks, which must not change a repair.
    const bool may_use_note =
        note != nullptr && (notes->strays.empty() || node.id >= notes->strays[0].stray.position);
    const std::vector<Touch> touches =
        may_use_note && note->addresses == addresses_in(*call) ? note->touches : touches_of(*call);
    const Site site = note == nullptr ? Site{} : note->site;
    node.work.accesses = accesses_of(touches);
    node.work.site = index_of(site);
    node.work.label = note == nullptr ? "" : note->label;
    watch(touches, {{},
                    handle,
                    outer_,
                    in_child,
                    Work{.kind = node.work.kind, .name = node.work.name, .label = node.work.label},
                    site});
    if (notes != nullptr && !options_.capture->lost_nodes && notes->added.contains(handle)) {
      node.stray = notes->added.at(handle);
    }
  }

  void add_strays(Graph& graph) {
    graph.strays = strays_of(*options_.capture);
    for (std::size_t i = 0; i < graph.strays.size(); ++i) {
      Stray& stray = graph.strays[i];
      stray.position = std::min(stray.position, static_cast<NodeIndex>(graph.nodes.size()));
      stray.work.site = index_of(notes_->strays[i].site);
    }
  }

  std::optional<std::uint32_t> index_of(const Site& site) {
    return site.empty()
               ? std::nullopt
               : std::optional(
                     sites_.try_emplace(site, static_cast<std::uint32_t>(sites_.size())).first->second);
  }

  void watch(std::span<const Touch> touches, const Watch& user) {
    for (const Touch& touch : options_.watches == nullptr ? std::span<const Touch>() : touches) {
      // A temporary of the graph's pool only goes stale with the allocation around it.
      const bool pooled = touch.block && touch.access.buffer.pooled && touch.block->parent;
      if (touch.block && touch.access.trusted() &&
          watched_.emplace(pooled ? touch.block->parent.get() : touch.block.get(), touch.access.trust)
              .second) {
        options_.watches->push_back(user);
        options_.watches->back().touch = touch;
      }
    }
  }

  const ReadOptions& options_;
  const CaptureNotes* notes_;
  NodeReader nodes_;
  NodeIndex outer_ = 0;
  std::map<Site, std::uint32_t> sites_;
  std::set<std::pair<const Block*, Trust>> watched_;
};

}  // namespace

std::optional<std::size_t> plain_chain_length(CUgraph graph) {
  const std::vector<CUgraphNode> nodes = driver::nodes(graph);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const driver::Parents parents = driver::parents(nodes[i]);
    const bool follows = i == 0 ? parents.empty() : parents.size() == 1 && parents[0].node == nodes[i - 1];
    if (!follows || driver::type(nodes[i]) == CU_GRAPH_NODE_TYPE_GRAPH) {
      return std::nullopt;
    }
  }
  return nodes.size();
}

Outline read_outline(CUgraph graph) {
  const std::vector<CUgraphNode> nodes = driver::nodes(graph);
  const auto index = index_of(nodes);
  std::vector<Dag::Arc> arcs;
  arcs.reserve(2 * nodes.size());
  for (NodeIndex i = 0; i < nodes.size(); ++i) {
    for (const driver::Parent& parent : driver::parents(nodes[i])) {
      arcs.emplace_back(index.at(parent.node), i);
    }
  }
  return {Dag(nodes.size(), arcs), {nodes.begin(), nodes.end()}};
}

Shape read_shape(CUgraph graph) {
  Shape shape{Graph{}, driver::nodes(graph)};
  const auto index = index_of(shape.nodes);
  shape.graph.nodes.resize(shape.nodes.size());
  for (NodeIndex i = 0; i < shape.nodes.size(); ++i) {
    Node& node = shape.graph.nodes[i];
    node.id = i;
    const driver::Parents parents = driver::parents(shape.nodes[i]);
    node.parents.reserve(parents.size());
    for (const driver::Parent& parent : parents) {
      const CUgraphEdgeData& data = parent.data;
      node.parents.push_back({index.at(parent.node), {data.from_port, data.to_port, data.type}});
    }
  }
  return shape;
}

std::vector<Stray> strays_of(const FinishedCapture& capture) {
  Process& state = process();
  const std::vector<bool> proven = state.ledger.with([&](const StrayLedger& ledger) {
    return capture.ledger_id ? ledger.proven(*capture.ledger_id) : std::vector<bool>();
  });
  std::vector<Stray> strays;
  state.memory.with([&](const Memory& memory) {
    for (const StrayNote& note : capture.notes->strays) {
      const bool is_proven = strays.size() < proven.size() && proven[strays.size()];
      Stray& stray = strays.emplace_back(note.stray);
      stray.proven = is_proven;
      stray.temporary =
          std::ranges::any_of(note.touches, [&](const Touch& touch) { return is_temporary(touch, note); });
      if (capture.lost_nodes) {
        stray.obstacle = "the program destroyed nodes of the graph after the capture";
      } else if (note.code && note.code->is_unloaded()) {
        stray.obstacle = "the program has unloaded its code";
      } else if (std::ranges::any_of(note.touches,
                                     [&](const Touch& touch) { return is_lost(memory.map, touch); })) {
        stray.obstacle = "the program has freed one of its buffers";
      }
    }
  });
  return strays;
}

Graph read_graph(CUgraph graph, const ReadOptions& options) { return GraphReader(options).read(graph); }

}  // namespace inlane
