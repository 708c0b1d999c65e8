#include "capture/streams/recorder.hpp"

#include <algorithm>
#include <utility>

namespace inlane {
namespace {

bool holds(const Frontier& frontier, Handle node) {
  return std::ranges::find(frontier, node) != frontier.end();
}

HandleMap<Handle, NodeIndex> index_by_handle(std::span<const Handle> handles) {
  HandleMap<Handle, NodeIndex> index(handles.size());
  for (NodeIndex i = 0; i < handles.size(); ++i) {
    index.emplace(handles[i], i);
  }
  return index;
}

// Nodes that the program destroyed have no entry and drop out.
void look_up(const Frontier& nodes, const HandleMap<Handle, NodeIndex>& index, Order& into) {
  for (const Handle node : nodes) {
    if (const NodeIndex* found = index.find(node)) {
      into.push_back(*found);
    }
  }
}

}  // namespace

void CaptureRecord::forget(Handle node) {
  if (stream_of.erase(node)) {
    for (Wait& wait : waits) {
      wait.nodes.erase(std::ranges::remove(wait.nodes, node).begin(), wait.nodes.end());
    }
  }
}

void CaptureRecord::append(const CaptureRecord& later) {
  for (const auto& [node, stream] : later.stream_of.entries()) {
    stream_of.emplace(node, stream);
  }
  waits.insert(waits.end(), later.waits.begin(), later.waits.end());
  if (context != later.context) {
    context = nullptr;
  }
}

CaptureRecord CaptureRecord::translated(const std::unordered_map<Handle, Handle>& counterpart) const {
  CaptureRecord result{{}, {}, context};
  for (const auto& [node, stream] : stream_of.entries()) {
    if (const auto found = counterpart.find(node); found != counterpart.end()) {
      result.stream_of.emplace(found->second, stream);
    }
  }
  for (const Wait& wait : waits) {
    Frontier& nodes = result.waits.emplace_back(Wait{wait.stream, wait.source, {}}).nodes;
    for (const Handle node : wait.nodes) {
      if (const auto found = counterpart.find(node); found != counterpart.end()) {
        nodes.push_back(found->second);
      }
    }
  }
  return result;
}

void CaptureRecord::annotate(Graph& graph, std::span<const Handle> handles, bool with_waits) const {
  for (std::size_t i = 0; i < handles.size(); ++i) {
    if (const StreamIndex* stream = stream_of.find(handles[i])) {
      graph.nodes[i].work.stream = *stream;
    }
  }
  if (with_waits && !waits.empty()) {
    const auto index = index_by_handle(handles);
    for (const Wait& wait : waits) {
      look_up(wait.nodes, index, graph.waits.emplace_back(StreamWait{wait.stream, wait.source}).nodes);
    }
  }
}

Recorder::Recorder(StreamKey origin, Handle context, Frontier start) : origin_(origin), context_(context) {
  jumped(origin, std::move(start));
}

StreamIndex Recorder::number(StreamKey stream) {
  if (const auto known = numbers_.find(stream); known != numbers_.end()) {
    return known->second;
  }
  const auto next = static_cast<StreamIndex>(frontiers_.size());
  frontiers_.emplace_back();
  numbers_.emplace(stream, next);
  return next;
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

CaptureRecord Recorder::finish(const Dag& dag, std::span<const Handle> handles) const {
  CaptureRecord record{{}, waits_, context_};
  record.stream_of.reserve(handles.size());
  const auto index = index_by_handle(handles);
  Order pending;
  for (const Stretch& stretch : stretches_) {
    look_up(stretch.to, index, pending);
    while (!pending.empty()) {
      const NodeIndex node = pending.back();
      pending.pop_back();
      if (!holds(stretch.from, handles[node]) && record.stream_of.emplace(handles[node], stretch.stream)) {
        std::ranges::copy(dag.parents(node), std::back_inserter(pending));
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
