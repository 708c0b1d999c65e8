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

#include "capture/memory/memory_map.hpp"
#include "capture/recording/recording.hpp"
#include "capture/streams/recorder.hpp"
#include "plugin/driver/cuda.hpp"
#include "plugin/rewrite/kept_stray.hpp"
#include "plugin/state/step_tally.hpp"
#include "plugin/system/locked.hpp"

namespace inlane {

// What a node touched when it was launched. By the end of the capture, temporaries have come and gone.
struct NodeNote {
  std::vector<std::uint64_t> addresses;  // these tell whether the program has changed the node since
  std::vector<Touch> touches;
  Site site;
  std::string label;
  std::string op{};  // the innermost custom operator that launched it
};

struct StrayNote {
  Stray stray;
  std::vector<Touch> touches;
  Site site;
  std::uint64_t generation = 0;  // of the memory map, when the capture began
  KeptStray kept{};
};

struct CaptureNotes {
  std::unordered_map<Handle, NodeNote> nodes;  // from the first stray on, or all while the checks are on
  std::vector<StrayNote> strays;
  std::unordered_map<Handle, std::uint32_t> added;  // strays that the end of the capture made nodes of
  std::vector<Finding> findings;
  std::uint64_t generation = 0;  // of the memory map, when the capture began
};

// A capture's place among those that its thread began under one label.
struct Segment {
  std::shared_ptr<TalliedStep> step{};  // null if it has no place
  std::uint32_t number = 0;
};

using LastKernel = std::atomic<CUfunction>;

// A recapture only gives new parameters to the nodes that a graph has.
enum class Target : std::uint8_t { kNewGraph, kGivenGraph, kRecapture };

struct OpenCapture {
  CUgraph graph = nullptr;
  Target target = Target::kNewGraph;
  std::string label;
  Segment segment{};
  Recorder recorder;
  CUstream origin = nullptr;
  CUcontext context = nullptr;
  std::uint64_t generation = 0;
  pthread_t thread = pthread_self();
  CaptureNotes notes{};
  std::map<StreamKey, Site> last_waits{};  // only while the checks are on
  Site last_from_python{};                 // of a launch, and likewise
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
  Segment segment{};
};

// Of an open or a finished capture.
template <class Capture>
Source source_of(const Capture& capture) {
  return {.label = capture.label, .segment = capture.segment.number};
}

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

std::vector<KeptStray> kept_strays(const CaptureNotes* notes);  // `notes` may be null

class Captures {
 public:
  using Open = std::map<cuuint64_t, OpenCapture>;  // by the driver's capture id
  using Finished = std::unordered_map<CUgraph, FinishedCapture>;
  using Successors = std::unordered_map<Handle, Handle>;

  // These two take no lock. No stream leaves its capture while the count of changes stays the same.
  [[nodiscard]] bool any_open() const { return any_open_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t changes() const { return changes_; }

  void open(cuuint64_t id, OpenCapture capture);
  // Removes the capture that began on `stream`. The result is empty if there is none.
  Open::node_type close(CUstream stream);
  void reopen(Open::node_type capture);

  bool is_open(CUgraph graph);
  bool this_thread_captures();
  // Returns false if the capture has ended or has too many strays. Launches in it are noted from then on.
  bool add_stray(cuuint64_t id, StrayNote note);
  // A function's handle ends with its module.
  void forget_last_kernels();

  // `use` runs under the lock, so it must not call the driver.
  template <class Use>
  void with_open(cuuint64_t id, Use use) {
    all_.with([&](All& all) {
      if (const auto found = all.open.find(id); found != all.open.end()) {
        use(found->second);
      }
    });
  }
  template <class Use>
  void for_each_open(Use use) {
    all_.with([&](All& all) {
      for (auto& [id, capture] : all.open) {
        use(id, capture);
      }
    });
  }

  // The result is empty for a graph that was not captured. The record is large, so unless there are strays it
  // is only copied on request.
  FinishedCapture finished(CUgraph graph, bool with_record);
  bool has_finished(CUgraph graph);
  // A later capture into the same graph is appended.
  void finish(CUgraph graph, FinishedCapture capture);
  void set_ledger_id(CUgraph graph, std::shared_ptr<const cuuint64_t> id);
  // Gives `to` what is known of `from`, whose nodes have other handles there. The two may be one graph.
  void carry_over(CUgraph from, CUgraph to, const Successors& successors);
  void forget_node(CUgraphNode node);

  // Dropping a capture calls the driver, so it is handed out to be dropped after the lock.
  Finished::node_type take(CUgraph graph);
  void put_back(Finished::node_type capture);

 private:
  struct All {
    Open open;
    Finished finished;
    // Launches set these without the lock, so they are used again but never freed.
    std::deque<LastKernel> last_kernels;
  };

  void note_change(const All& all);

  Locked<All> all_;
  std::atomic<bool> any_open_ = false;
  std::atomic<std::uint64_t> changes_ = 0;
};

}  // namespace inlane
