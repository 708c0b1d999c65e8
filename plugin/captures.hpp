// Open captures, and what finished ones left behind, by driver handle.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "capture/finding.hpp"
#include "capture/memory_map.hpp"
#include "capture/recorder.hpp"
#include "plugin/cuda.hpp"
#include "plugin/stray_code.hpp"

namespace inlane {

// What a node touched when it was launched. By the end of the capture, temporaries have come and gone.
struct NodeNote {
  std::vector<std::uint64_t> addresses;  // these tell whether the program has changed the node since
  std::vector<Touch> touches;
  Site site;
  std::string label;
};

struct StrayNote {
  Stray stray;
  std::vector<Touch> touches;
  Site site;
  std::uint64_t generation = 0;        // of the memory map, when the capture began
  std::shared_ptr<CUgraph_st> holder;  // a private graph, in which the call is kept as `node`
  CUgraphNode node = nullptr;          // null if the stray has an obstacle
  std::shared_ptr<StrayCode> code{};   // of a kernel
};

struct CaptureNotes {
  std::unordered_map<Handle, NodeNote> nodes;  // from the first stray on, or all while the checks are on
  std::vector<StrayNote> strays;
  std::unordered_map<Handle, std::uint32_t> added;  // strays that the end of the capture made nodes of
  std::vector<Finding> findings;
};

using LastKernel = std::atomic<CUfunction>;

// A recapture only gives new parameters to the nodes that a graph has.
enum class Target : std::uint8_t { kNewGraph, kGivenGraph, kRecapture };

struct OpenCapture {
  CUgraph graph = nullptr;
  Target target = Target::kNewGraph;
  std::string label;
  Recorder recorder;
  CUstream origin = nullptr;
  CUcontext context = nullptr;
  std::uint64_t generation = 0;
  pthread_t thread = pthread_self();
  CaptureNotes notes{};
  std::map<StreamKey, Site> last_waits{};  // only while the checks are on
  LastKernel* last_kernel = nullptr;       // one of `Captures::last_kernels`
  bool blamed = false;                     // the call that invalidated it has been reported

  // Another thread's default stream has no handle here.
  [[nodiscard]] bool can_be_asked() const {
    return origin != CU_STREAM_PER_THREAD || thread == pthread_self();
  }
};

struct FinishedCapture {
  std::string label;
  CaptureRecord record;
  std::shared_ptr<const CaptureNotes> notes;  // may be null
  bool lost_nodes = false;                    // so the strays' positions no longer hold
  // Its id in the process's ledger of proof, which forgets the capture when the last copy of this ends.
  std::shared_ptr<const cuuint64_t> ledger_id{};
};

inline CUcontext context_of(const CaptureRecord& record) {
  return static_cast<CUcontext>(const_cast<void*>(record.context));
}

inline StreamKey key_of(CUstream stream) {
  return {reinterpret_cast<std::uintptr_t>(stream), stream == CU_STREAM_PER_THREAD ? pthread_self() : 0};
}

inline StreamKind kind_of(CUstream stream) {
  if (stream == CU_STREAM_LEGACY) {
    return StreamKind::kLegacy;
  }
  return stream == CU_STREAM_PER_THREAD ? StreamKind::kPerThread : StreamKind::kOther;
}

inline bool has_strays(const FinishedCapture& capture) {
  return capture.notes && !capture.notes->strays.empty();
}

inline bool holds_back(const CaptureNotes& notes) {
  return std::ranges::any_of(notes.strays, [](const StrayNote& note) { return note.stray.held_back; });
}

struct Captures {
  std::map<cuuint64_t, OpenCapture> open;  // by the driver's capture id
  std::unordered_map<CUgraph, FinishedCapture> finished;

  // Launches set these without the lock, so they are used again but never freed.
  std::deque<LastKernel> last_kernels;

  LastKernel* unused_last_kernel() {
    const auto found = std::ranges::find_if(last_kernels, [&](const LastKernel& slot) {
      return std::ranges::none_of(open, [&](const auto& entry) { return entry.second.last_kernel == &slot; });
    });
    LastKernel& slot = found == last_kernels.end() ? last_kernels.emplace_back() : *found;
    slot = nullptr;
    return &slot;
  }

  [[nodiscard]] bool is_open(CUgraph graph) const {
    return std::ranges::any_of(open, [&](const auto& entry) { return entry.second.graph == graph; });
  }

  [[nodiscard]] bool this_thread_captures() const {
    return std::ranges::any_of(open, [](const auto& entry) { return entry.second.thread == pthread_self(); });
  }
};

}  // namespace inlane
