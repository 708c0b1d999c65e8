#include "capture/recorder.hpp"

#include <algorithm>
#include <utility>

namespace inlane {
namespace {

bool holds(const Frontier& frontier, Handle node) {
  return std::ranges::find(frontier, node) != frontier.end();
}

std::unordered_map<Handle, NodeIndex> index_by_handle(std::span<const Handle> handles) {
  std::unordered_map<Handle, NodeIndex> index(handles.size());
  for (NodeIndex i = 0; i < handles.size(); ++i) {
    index.emplace(handles[i], i);
  }
  return index;
}

// Nodes that the program destroyed have no entry and drop out.
template <class To>
std::vector<To> look_up(const Frontier& nodes, const std::unordered_map<Handle, To>& table) {
  std::vector<To> result;
  for (const Handle node : nodes) {
    if (const auto found = table.find(node); found != table.end()) {
      result.push_back(found->second);
    }
  }
  return result;
}

}  // namespace

void CaptureRecord::forget(Handle node) {
  if (stream_of.erase(node) != 0) {
    for (Wait& wait : waits) {
      std::erase(wait.nodes, node);
    }
  }
}

void CaptureRecord::append(const CaptureRecord& later) {
  stream_of.insert(later.stream_of.begin(), later.stream_of.end());
  waits.insert(waits.end(), later.waits.begin(), later.waits.end());
  if (context != later.context) {
    context = nullptr;
  }
}

CaptureRecord CaptureRecord::translated(const std::unordered_map<Handle, Handle>& counterpart) const {
  CaptureRecord result{{}, {}, context};
  for (const auto& [node, stream] : stream_of) {
    if (const auto found = counterpart.find(node); found != counterpart.end()) {
      result.stream_of.emplace(found->second, stream);
    }
  }
  for (const Wait& wait : waits) {
    result.waits.push_back({wait.stream, wait.source, look_up(wait.nodes, counterpart)});
  }
  return result;
}

void CaptureRecord::annotate(Graph& graph, std::span<const Handle> handles) const {
  for (std::size_t i = 0; i < handles.size(); ++i) {
    if (const auto found = stream_of.find(handles[i]); found != stream_of.end()) {
      graph.nodes[i].work.stream = found->second;
    }
  }
  if (!waits.empty()) {
    const auto index = index_by_handle(handles);
    for (const Wait& wait : waits) {
      graph.waits.push_back({wait.stream, wait.source, look_up(wait.nodes, index)});
    }
  }
}

Recorder::Recorder(StreamKey origin, Handle context, Frontier start) : origin_(origin), context_(context) {
  jumped(origin, std::move(start));
}

StreamIndex Recorder::number(StreamKey stream) {
  const auto [entry, is_new] = numbers_.try_emplace(stream, static_cast<StreamIndex>(frontiers_.size()));
  if (is_new) {
    frontiers_.emplace_back();
  }
  return entry->second;
}

void Recorder::uses_context(Handle context) {
  if (context != context_) {
    context_ = nullptr;
  }
}

void Recorder::reached(StreamKey stream, const Frontier& frontier) {
  const StreamIndex index = number(stream);
  if (frontiers_[index] != frontier) {
    stretches_.push_back({index, std::exchange(frontiers_[index], frontier), frontier});
  }
}

void Recorder::recorded(StreamKey stream, Handle event, const Frontier& frontier) {
  reached(stream, frontier);
  events_[event] = {number(stream), frontier};
}

void Recorder::jumped(StreamKey stream, Frontier frontier) {
  const StreamIndex index = number(stream);
  frontiers_[index] = std::move(frontier);
}

void Recorder::waited(StreamKey stream, Handle event, Frontier frontier) {
  const StreamIndex index = number(stream);
  if (const auto found = events_.find(event); found != events_.end() && found->second.stream != index) {
    // If the wait did not bring in the event's nodes, the handle now names another event.
    const Mark& mark = found->second;
    if (std::ranges::all_of(mark.frontier, [&](Handle node) { return holds(frontier, node); })) {
      waits_.push_back({index, mark.stream, mark.frontier});
    }
  }
  jumped(stream, std::move(frontier));
}

CaptureRecord Recorder::finish(const Graph& graph, std::span<const Handle> handles) const {
  CaptureRecord record{{}, waits_, context_};
  record.stream_of.reserve(handles.size());
  const auto index = index_by_handle(handles);
  for (const Stretch& stretch : stretches_) {
    Order pending = look_up(stretch.to, index);
    while (!pending.empty()) {
      const NodeIndex node = pending.back();
      pending.pop_back();
      if (!holds(stretch.from, handles[node]) &&
          record.stream_of.emplace(handles[node], stretch.stream).second) {
        for (const Edge& edge : graph.nodes[node].parents) {
          pending.push_back(edge.from);
        }
      }
    }
  }
  return record;
}

CaptureRecord Recorder::finish_unforked(std::span<const Handle> handles) const {
  CaptureRecord record{{}, {}, context_};
  record.stream_of.reserve(handles.size());
  for (const Handle node : handles) {
    record.stream_of.emplace(node, 0);
  }
  return record;
}

}  // namespace inlane
