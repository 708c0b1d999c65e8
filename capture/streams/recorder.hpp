// Follows the forks and joins of one stream capture and works out each node's capture stream.
//
// It never sees a launch. A stream's frontier is the set of nodes that its next node would depend on, and the
// recorder is told the frontier wherever streams meet. Whatever lies between two frontiers of a stream was
// captured on that stream. This covers every kind of node, however it was launched.
#pragma once

#include <boost/container/flat_map.hpp>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "capture/graph/dag.hpp"
#include "capture/support/handle_map.hpp"

namespace inlane {

using Handle = const void*;  // a driver object, only ever compared
using Frontier = boost::container::small_vector<Handle, 2>;

// All per-thread default streams share one handle, so `thread` tells them apart. It is 0 for other streams.
struct StreamKey {
  std::uintptr_t handle = 0;
  std::uintptr_t thread = 0;
  auto operator<=>(const StreamKey&) const = default;
};

// What a capture leaves behind that the driver's graph does not hold.
struct CaptureRecord {
  struct Wait {
    StreamIndex stream = 0;
    StreamIndex source = 0;
    Frontier nodes;
  };
  HandleMap<Handle, StreamIndex> stream_of;
  std::vector<Wait> waits;
  Handle context = nullptr;  // of every stream in the capture, or null if they differ

  // Drops a destroyed node, whose handle the driver may use again.
  void forget(Handle node);
  // Adds a later capture into the same graph.
  void append(const CaptureRecord& later);
  // The record of a clone, given each node's counterpart there.
  [[nodiscard]] CaptureRecord translated(const std::unordered_map<Handle, Handle>& counterpart) const;
  // Fills in streams and waits. `handles[i]` is the handle of `graph.nodes[i]`.
  void annotate(Graph& graph, std::span<const Handle> handles, bool with_waits = true) const;
};

class Recorder {
 public:
  Recorder(StreamKey origin, Handle context, Frontier start);

  [[nodiscard]] bool began_on(StreamKey stream) const { return stream == origin_; }
  [[nodiscard]] bool forked() const { return frontiers_.size() > 1; }

  [[nodiscard]] const auto& streams() const { return numbers_; }
  void uses_context(Handle context);
  // The stream's own work has brought it to `frontier`.
  void reached(StreamKey stream, const Frontier& frontier);
  void recorded(StreamKey stream, Handle event, const Frontier& frontier);
  // The stream took on other nodes as its frontier, by a wait or by having its dependencies set.
  void jumped(StreamKey stream, Frontier frontier);
  void waited(StreamKey stream, Handle event, Frontier frontier);
  void destroyed(StreamKey stream) { numbers_.erase(stream); }

  // `handles[i]` is the handle of node i.
  [[nodiscard]] CaptureRecord finish(const Dag& dag, std::span<const Handle> handles) const;
  // Does the same without reading edges. The capture must never have forked, and its graph must hold nothing
  // else.
  [[nodiscard]] CaptureRecord finish_unforked(std::span<const Handle> handles) const;

 private:
  struct Stretch {
    StreamIndex stream = 0;
    Frontier from;
    Frontier to;
  };
  struct Mark {
    StreamIndex stream = 0;
    Frontier frontier;
  };

  StreamIndex number(StreamKey stream);

  StreamKey origin_;
  Handle context_;
  boost::container::flat_map<StreamKey, StreamIndex> numbers_;
  std::vector<Frontier> frontiers_;
  std::unordered_map<Handle, Mark> events_;
  std::vector<Stretch> stretches_;
  std::vector<CaptureRecord::Wait> waits_;
};

}  // namespace inlane
