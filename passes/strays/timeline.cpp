#include "passes/strays/timeline.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace inlane {

Timeline::Timeline(const Graph& graph) {
  std::uint32_t node = 0;
  const auto add_nodes_until = [&](std::size_t end) {
    for (; node < end; ++node) {
      steps_.push_back({false, node, accesses_within(graph.nodes[node])});
    }
  };
  for (std::uint32_t stray = 0; stray < graph.strays.size(); ++stray) {
    add_nodes_until(graph.strays[stray].position);
    stray_steps_.push_back(steps_.size());
    steps_.push_back({true, stray, graph.strays[stray].work.accesses});
  }
  add_nodes_until(graph.nodes.size());
  link_pieces(graph);
  index_uses();
}

// One expansion may take several launches, while its consumer only names the start of the buffer. So a piece
// that no node names also counts as a write to the first piece, unless it looks like one-time work: it is
// written once, while the first piece is written repeatedly or is declared as scratch.
void Timeline::link_pieces(const Graph& graph) {
  using Expansion = std::tuple<NodeIndex, std::string, std::uint64_t>;  // position, kernel, buffer
  std::set<std::uint64_t> named;
  std::map<std::uint64_t, std::size_t> writes;
  std::map<Expansion, Access> first_piece;
  const auto expansion_of = [&](const Step& step, const Access& access) {
    return Expansion(graph.strays[step.index].position, graph.strays[step.index].work.name,
                     access.buffer.generation);
  };
  for (const Step& step : steps_) {
    for (const Access& access : step.accesses) {
      if (!step.is_stray) {
        named.insert(access.address);
      } else if (access.writes() && access.buffer.generation != 0) {
        ++writes[access.address];
        Access& first = first_piece.try_emplace(expansion_of(step, access), access).first->second;
        first = access.address < first.address ? access : first;
      }
    }
  }
  for (const std::size_t index : stray_steps_) {
    Step& step = steps_[index];
    for (const Access& access : graph.strays[step.index].work.accesses) {
      const auto first = first_piece.find(expansion_of(step, access));
      if (!access.writes() || first == first_piece.end() || first->second == access ||
          named.contains(access.address)) {
        continue;
      }
      if (writes[access.address] > 1 || (writes[first->second.address] == 1 && !first->second.scratch)) {
        step.accesses.push_back(first->second);
      }
    }
  }
}

Timeline::Range Timeline::reach_of(const Access& access) {
  const Buffer& buffer = access.buffer;
  if (buffer.size == 0 || (buffer.kind != BufferKind::kTensor && !access.scratch)) {
    return {access.address, access.end()};
  }
  return {std::min(buffer.start, access.address), std::max(buffer.start + buffer.size, access.end())};
}

void Timeline::index_uses() {
  std::vector<Use> by_address;
  for (std::size_t step = 0; step < steps_.size(); ++step) {
    for (const Access& access : steps_[step].accesses) {
      by_address.push_back({step, &access});
      if (steps_[step].is_stray) {
        uses_.try_emplace(reach_of(access));
      }
    }
  }
  const auto address_of = [](const Use& use) { return use.access->address; };
  std::ranges::sort(by_address, {}, address_of);

  // The ranges come by their starts. `straddling` holds the uses that begin before one and reach into it.
  std::vector<Use> straddling;
  auto next = by_address.begin();
  for (auto& [range, uses] : uses_) {
    const std::uint64_t start = range.first;
    const auto first = std::ranges::lower_bound(next, by_address.end(), start, {}, address_of);
    straddling.insert(straddling.end(), std::exchange(next, first), first);
    std::erase_if(straddling, [&](const Use& use) { return use.access->end() <= start; });
    uses.all = straddling;
    uses.all.insert(uses.all.end(), first,
                    std::ranges::lower_bound(first, by_address.end(), range.second, {}, address_of));
    std::ranges::sort(uses.all, {}, [](const Use& use) { return std::pair(use.step, use.access); });
    std::ranges::copy_if(uses.all, std::back_inserter(uses.not_reads),
                         [](const Use& use) { return use.access->direction != Direction::kRead; });
  }
}

const std::vector<Timeline::Use>& Timeline::uses_meeting(const Access& access) const {
  const Uses& uses = uses_.at(reach_of(access));
  return access.direction == Direction::kRead ? uses.not_reads : uses.all;
}

std::span<const Timeline::Use> Timeline::before(std::size_t step, const Access& access) const {
  const std::vector<Use>& uses = uses_meeting(access);
  return {uses.begin(), std::ranges::lower_bound(uses, step, {}, &Use::step)};
}

std::span<const Timeline::Use> Timeline::after(std::size_t step, const Access& access) const {
  const std::vector<Use>& uses = uses_meeting(access);
  return {std::ranges::upper_bound(uses, step, {}, &Use::step), uses.end()};
}

}  // namespace inlane
