#include "plugin/read/graph_reader.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "capture/support/error.hpp"
#include "capture/support/format.hpp"
#include "plugin/driver/driver.hpp"
#include "plugin/read/calls.hpp"
#include "plugin/read/node_reader.hpp"
#include "plugin/state/process.hpp"

namespace inlane {
namespace {

bool is_temporary(Memory& memory, const Touch& touch, const StrayNote& note) {
  const Buffer& buffer = touch.access.buffer;
  const bool from_cache = buffer.kind == BufferKind::kTensor || buffer.kind == BufferKind::kStreamOrdered;
  return touch.block && !buffer.pooled &&
         (memory.has_ended(touch) || (from_cache && buffer.generation > note.generation));
}

// A freed tensor stays in PyTorch's cache, and the graph's own allocations come back with each launch.
bool is_lost(Memory& memory, const Touch& touch) {
  const std::optional<Block> freed = touch.access.trusted() ? memory.freed_block(touch) : std::nullopt;
  return freed && freed->buffer.kind != BufferKind::kTensor;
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
    graph.sites = std::move(sites_);
    return graph;
  }

 private:
  Graph read_nested(CUgraph handle, const CaptureRecord* capture, int depth) {
    if (depth > kMaxNesting) {
      throw InputError(fmt::format("its child graphs nest more than {} deep", kMaxNesting));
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
    const NodeNote* note =
        notes != nullptr && notes->nodes.contains(handle) ? &notes->nodes.at(handle) : nullptr;
    const Site site = note == nullptr ? Site{} : note->site;
    node.work.site = index_of(site);
    node.work.op = process().operators.find(site.native);
    if (node.work.op.empty() && note != nullptr) {
      node.work.op = note->op;
    }
    node.work.label = note == nullptr ? "" : note->label;
    const std::optional<Call> call = call_of(handle);
    if (!call) {
      return;
    }
    // Before the first stray there are only notes under the checks, which must not change a repair.
    const bool may_use_note =
        note != nullptr && (notes->strays.empty() || node.id >= notes->strays[0].stray.position);
    const driver::ArgumentLayout& layout = nodes_.layout_for(*call);
    const bool is_as_noted = may_use_note && note->addresses == addresses_in(*call, layout);
    const std::vector<Touch> fresh = is_as_noted ? std::vector<Touch>() : touches_of(*call, layout);
    const std::vector<Touch>& touches = is_as_noted ? note->touches : fresh;
    node.work.accesses = accesses_of(touches);
    if (options_.watches != nullptr) {
      const Work& work = node.work;
      watch(touches, {handle, outer_, in_child,
                      Work{.kind = work.kind, .name = work.name, .op = work.op, .label = work.label}, site});
    }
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
    if (site.empty()) {
      return std::nullopt;
    }
    const auto [entry, is_new] = site_indices_.try_emplace({site.native.data(), site.python.data()},
                                                           static_cast<std::uint32_t>(sites_.size()));
    if (is_new) {
      sites_.push_back(site);
    }
    return entry->second;
  }

  void watch(std::span<const Touch> touches, WatchedNode user) {
    const auto node = std::make_shared<const WatchedNode>(std::move(user));
    for (const Touch& touch : touches) {
      if (!touch.block || !touch.access.trusted() || touch.access.use == Use::kNone) {
        continue;
      }
      // A temporary of the graph's pool only goes stale with the allocation around it.
      const bool pooled = touch.access.buffer.pooled && touch.block->parent;
      const auto [place, is_new] = watched_.try_emplace(
          pooled ? touch.block->parent.get() : touch.block.get(), options_.watches->size());
      std::vector<Watch::User>& users = is_new ? options_.watches->emplace_back(Watch{touch, {}}).users
                                               : (*options_.watches)[place->second].users;
      if (users.empty() || users.back().node != node || users.back().access.trust < touch.access.trust) {
        users.push_back({touch.access, node});
      }
    }
  }

  const ReadOptions& options_;
  const CaptureNotes* notes_;
  NodeReader nodes_;
  NodeIndex outer_ = 0;
  std::vector<Site> sites_;
  std::map<std::pair<const Frame*, const Frame*>, std::uint32_t> site_indices_;
  std::unordered_map<const Block*, std::size_t> watched_;  // their places among the watches
};

}  // namespace

std::vector<Stray> strays_of(const FinishedCapture& capture) {
  Process& state = process();
  const std::vector<bool> proven = state.strays.proven(capture);
  std::vector<Stray> strays;
  for (const StrayNote& note : capture.notes->strays) {
    const bool is_proven = strays.size() < proven.size() && proven[strays.size()];
    Stray& stray = strays.emplace_back(note.stray);
    stray.proven = is_proven;
    stray.temporary = std::ranges::any_of(
        note.touches, [&](const Touch& touch) { return is_temporary(state.memory, touch, note); });
    if (capture.lost_nodes) {
      stray.obstacle = "the program destroyed nodes of the graph after the capture";
    } else if (note.kept.code && note.kept.code->is_unloaded()) {
      stray.obstacle = "the program has unloaded its code";
    } else if (std::ranges::any_of(note.touches,
                                   [&](const Touch& touch) { return is_lost(state.memory, touch); })) {
      stray.obstacle = "the program has freed one of its buffers";
    }
  }
  return strays;
}

Graph read_graph(CUgraph graph, const ReadOptions& options) { return GraphReader(options).read(graph); }

}  // namespace inlane
