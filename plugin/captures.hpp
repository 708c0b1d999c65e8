// Open captures, and what finished ones left behind, by driver handle.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>

#include "capture/recorder.hpp"
#include "plugin/cuda.hpp"

namespace inlane {

struct OpenCapture {
  CUgraph graph = nullptr;
  bool into_new_graph = true;
  std::string label;
  Recorder recorder;
};

struct FinishedCapture {
  std::string label;
  CaptureRecord record;
};

inline CUcontext context_of(const CaptureRecord& record) {
  return static_cast<CUcontext>(const_cast<void*>(record.context));
}

struct Captures {
  std::map<cuuint64_t, OpenCapture> open;  // by the driver's capture id
  std::unordered_map<CUgraph, FinishedCapture> finished;

  [[nodiscard]] bool is_open(CUgraph graph) const {
    return std::ranges::any_of(open, [&](const auto& entry) { return entry.second.graph == graph; });
  }

  // Removes the capture that began on `stream`. The result is empty if there is none.
  auto take_open(StreamKey stream) {
    const auto found =
        std::ranges::find_if(open, [&](const auto& entry) { return entry.second.recorder.began_on(stream); });
    return found == open.end() ? decltype(open)::node_type() : open.extract(found);
  }
};

}  // namespace inlane
