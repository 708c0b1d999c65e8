// Graphs as a stream capture would make them.
#pragma once

#include <map>
#include <random>
#include <vector>

#include "capture/graph/graph.hpp"

namespace inlane::testing {

class Capture {
 public:
  Work& launch(StreamIndex stream);
  void wait(StreamIndex stream, StreamIndex source);
  [[nodiscard]] const Order& frontier(StreamIndex stream) { return frontiers_[stream]; }

  Graph graph;

 private:
  std::map<StreamIndex, Order> frontiers_;
};

// `parents[i]` lists the parents of node i.
Graph graph_of(const std::vector<Order>& parents);

// 19 kernels and three fork/joins a layer, one nested in another.
Graph layered(int layers, bool early);

// Some nodes are fixed or may wait, and some edges are programmatic.
Graph random_capture(std::mt19937& random);

// Each layer forks all its side streams at once, early.
Graph fanned(int layers, StreamIndex sides, bool new_streams);

// Kernels that wait for each other at random.
Graph irregular(std::mt19937& random, std::uint32_t size, StreamIndex streams);

Graph without_streams(Graph graph);

// A graph of one node that holds `body`.
Graph nested(Graph body);

// `result[a][b]` tells whether a path leads from the node with id a to the node with id b.
std::vector<std::vector<bool>> reachability(const Graph& graph);

}  // namespace inlane::testing
