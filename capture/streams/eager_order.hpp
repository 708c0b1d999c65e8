// Follows how work outside any capture is ordered, to find where a default stream races with another.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "capture/graph/graph.hpp"
#include "capture/graph/site.hpp"
#include "capture/streams/recorder.hpp"

namespace inlane {

struct EagerStream {
  StreamKey key;
  Handle context = nullptr;
  StreamKind kind = StreamKind::kOther;
};

struct EagerWork {
  Work work;
  EagerStream stream;
  std::uintptr_t thread = 0;
  Site site{};

  [[nodiscard]] bool on_default_stream() const { return stream.kind != StreamKind::kOther; }
};

// One thread's work on a default stream and on another touches the same memory, and nothing orders the two.
struct Hazard {
  std::shared_ptr<const EagerWork> earlier;
  Access earlier_access;
  Access access;
  bool is_scratch = false;  // declared so, or the default stream rewrites it between the other's reads
};

class EagerOrder {
 public:
  struct Submitted {
    std::vector<Hazard> hazards;
    bool in_series = false;  // it follows a conflicting use from the other side, whether ordered or not
  };

  // Whoever then orders a hazard calls ordered().
  Submitted submit(const std::shared_ptr<const EagerWork>& work);
  void ordered(const EagerStream& earlier, const EagerStream& later);

  // Other streams are taken to be non-blocking.
  void created_blocking(StreamKey stream) { blocking_.insert(stream); }
  void destroyed(StreamKey stream);
  void recorded(const EagerStream& stream, Handle event);
  void waited(const EagerStream& stream, Handle event);
  void forget(Handle event) { events_.erase(event); }

  // The host has seen this much finish.
  void finished(const EagerStream& stream);
  void finished(Handle event);
  void finished_all(Handle context);

 private:
  using StreamId = std::uint64_t;
  using Clock = std::map<StreamId, std::uint64_t>;  // how much of each stream's work comes before
  struct State {
    EagerStream stream;
    Clock clock;
  };
  struct Use {
    std::shared_ptr<const EagerWork> work;
    Access access;
    StreamId stream = 0;
    std::uint64_t tick = 0;
    bool in_series = false;  // it follows a conflicting use from the other side
  };
  using Uses = std::multimap<std::uint64_t, Use>;  // by address; the latest of each stream and direction

  // Also applies the implicit order between the legacy stream and blocking ones.
  StreamId enter(const EagerStream& stream);
  void join(Clock& clock, const Clock& other) const;
  void compare(const Use& earlier, Use& use, std::vector<Hazard>& hazards) const;
  void remember(Use use);

  std::map<std::pair<StreamKey, Handle>, StreamId> ids_;
  std::map<StreamId, State> streams_;
  StreamId last_id_ = 0;
  std::set<StreamKey> blocking_;
  std::unordered_map<Handle, Clock> events_;
  Clock finished_;
  Uses points_;
  Uses ranges_;
};

}  // namespace inlane
