#include "passes/urgency.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>

namespace inlane {

Order urgent_first(const Dag& dag, std::minstd_rand* random) {
  constexpr std::uint32_t kLongest = 64;
  const Order topological = topological_order(dag);
  std::vector<std::uint32_t> ahead(dag.size());
  std::uint32_t most = 0;
  for (const NodeIndex node : std::views::reverse(topological)) {
    // Unlike the standard distributions, this gives the same result with every library.
    ahead[node] += 1 + (random == nullptr ? 0 : static_cast<std::uint32_t>((*random)() % kLongest));
    most = std::max(most, ahead[node]);
    for (const NodeIndex parent : dag.parents(node)) {
      ahead[parent] = std::max(ahead[parent], ahead[node]);
    }
  }
  // A counting sort.
  std::vector<std::uint32_t> next(most + 1);
  for (const std::uint32_t length : ahead) {
    ++next[most - length + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  Order order(dag.size());
  for (NodeIndex node = 0; node < dag.size(); ++node) {
    order[next[most - ahead[node]]++] = node;
  }
  return order;
}

std::vector<bool> longest_path(const Dag& dag, std::span<const NodeIndex> urgent) {
  std::vector<bool> on_path(dag.size());
  std::optional<NodeIndex> last;
  for (const NodeIndex node : urgent) {
    if (!last || std::ranges::count(dag.parents(node), *last) > 0) {
      on_path[node] = true;
      last = node;
    }
  }
  return on_path;
}

std::vector<std::uint32_t> chains_in_turn(const Dag& dag, std::span<const NodeIndex> order) {
  std::vector<std::uint32_t> chain_of(dag.size());
  Order place(dag.size());  // in `order`, from 1 on, and 0 once the node has passed its chain on
  NodeIndex count = 0;
  for (const NodeIndex node : order) {
    const std::span<const NodeIndex> parents = dag.parents(node);
    const auto last = std::ranges::max_element(parents, {}, [&](NodeIndex parent) { return place[parent]; });
    const bool follows = last != parents.end() && std::exchange(place[*last], 0) != 0;
    chain_of[node] = follows ? chain_of[*last] : node;
    place[node] = ++count;
  }
  return chain_of;
}

}  // namespace inlane
