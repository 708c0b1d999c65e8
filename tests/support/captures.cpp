#include "tests/support/captures.hpp"

#include <algorithm>
#include <functional>

namespace inlane::testing {

Work& Capture::launch(StreamIndex stream) {
  const auto id = static_cast<NodeIndex>(graph.nodes.size());
  Node& node =
      graph.nodes.emplace_back(Node{id, {.name = "kernel_" + std::to_string(id), .stream = stream}, {}, {}});
  for (const NodeIndex parent : frontiers_[stream]) {
    node.parents.push_back({parent});
  }
  frontiers_[stream] = {id};
  return node.work;
}

void Capture::wait(StreamIndex stream, StreamIndex source) {
  const Order nodes = frontiers_[source];
  graph.waits.push_back({stream, source, nodes});
  for (const NodeIndex node : nodes) {
    if (std::ranges::count(frontiers_[stream], node) == 0) {
      frontiers_[stream].push_back(node);
    }
  }
}

Graph graph_of(const std::vector<Order>& parents) {
  Graph graph;
  for (const Order& list : parents) {
    Node& node = graph.nodes.emplace_back(Node{static_cast<NodeIndex>(graph.nodes.size()), {}, {}, {}});
    for (const NodeIndex parent : list) {
      node.parents.push_back({parent});
    }
  }
  return graph;
}

Graph layered(int layers, bool early) {
  Capture capture;
  const auto work = [&](StreamIndex stream, int kernels) {
    for (int i = 0; i < kernels; ++i) {
      capture.launch(stream);
    }
  };
  const auto overlapped_by = [&](StreamIndex side, const std::function<void()>& main_work) {
    capture.wait(side, 0);
    work(side, early ? 2 : 0);
    main_work();
    work(side, early ? 0 : 2);
    capture.wait(0, side);
    work(0, 1);
  };
  for (int layer = 0; layer < layers; ++layer) {
    work(0, 1);
    overlapped_by(1, [&] { work(0, 4); });
    work(0, 1);
    overlapped_by(1, [&] {
      work(0, 1);
      overlapped_by(2, [&] { work(0, 2); });
      work(0, 1);
    });
  }
  return capture.graph;
}

Graph fanned(int layers, StreamIndex sides, bool new_streams) {
  Capture capture;
  StreamIndex first = 1;
  for (int layer = 0; layer < layers; ++layer, first += new_streams ? sides : 0) {
    capture.launch(0);
    for (StreamIndex side = first; side < first + sides; ++side) {
      capture.wait(side, 0);
      capture.launch(side);
      capture.launch(side);
    }
    capture.launch(0);
    for (StreamIndex side = first; side < first + sides; ++side) {
      capture.wait(0, side);
    }
    capture.launch(0);
  }
  return capture.graph;
}

Graph irregular(std::mt19937& random, std::uint32_t size, StreamIndex streams) {
  Capture capture;
  capture.launch(0);
  StreamIndex entered = 1;
  while (capture.graph.nodes.size() + 1 < size) {
    const auto stream = static_cast<StreamIndex>(random() % std::min(entered + 1, streams));
    if (stream == entered || random() % 3 == 0) {
      capture.wait(stream, static_cast<StreamIndex>(random() % entered));
      entered = std::max(entered, stream + 1);
    } else {
      capture.launch(stream);
    }
  }
  for (StreamIndex stream = 1; stream < entered; ++stream) {
    capture.wait(0, stream);
  }
  capture.launch(0);
  return capture.graph;
}

Graph random_capture(std::mt19937& random) {
  const auto below = [&](std::uint32_t limit) { return static_cast<std::uint32_t>(random() % limit); };
  const std::uint32_t size = 1 + below(60);
  const std::uint32_t streams = 1 + below(8);
  const bool constrained = below(2) == 0;
  Capture capture;
  for (StreamIndex entered = 1; capture.graph.nodes.size() < size;) {
    const StreamIndex stream = below(std::min(entered + 1, streams));
    if (stream == entered || below(3) == 0) {
      capture.wait(stream, below(entered));
      entered = std::max(entered, stream + 1);
      continue;
    }
    Work& work = capture.launch(stream);
    work.fixed = constrained && below(10) == 0;
    work.may_wait = constrained && below(10) == 0;
    for (Edge& edge : capture.graph.nodes.back().parents) {
      edge.data = below(10) == 0 ? EdgeData{1, 0, 1} : EdgeData{};
    }
  }
  return capture.graph;
}

Graph without_streams(Graph graph) {
  graph.waits.clear();
  for (Node& node : graph.nodes) {
    node.work.stream.reset();
  }
  return graph;
}

Graph nested(Graph body) {
  Graph outer = graph_of({{}});
  outer.nodes[0].work = {.kind = NodeKind::kChildGraph, .fixed = true};
  outer.nodes[0].bodies.push_back(std::move(body));
  return outer;
}

std::vector<std::vector<bool>> reachability(const Graph& graph) {
  const std::size_t size = graph.nodes.size();
  std::vector<std::vector<bool>> reaches(size, std::vector<bool>(size));
  for (const Node& node : graph.nodes) {
    for (std::vector<const Node*> pending = {&node}; !pending.empty();) {
      const Node* current = pending.back();
      pending.pop_back();
      for (const Edge& edge : current->parents) {
        if (const Node& parent = graph.nodes[edge.from]; !reaches[parent.id][node.id]) {
          reaches[parent.id][node.id] = true;
          pending.push_back(&parent);
        }
      }
    }
  }
  return reaches;
}

}  // namespace inlane::testing
