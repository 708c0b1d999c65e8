#include "plugin/findings/launch_races.hpp"

#include <algorithm>
#include <ranges>

#include "capture/kernels/pytorch.hpp"
#include "capture/recording/causes.hpp"
#include "capture/recording/phrases.hpp"
#include "capture/support/format.hpp"
#include "capture/support/text.hpp"

namespace inlane {
namespace {

constexpr std::size_t kMostUnfinished = 256;  // on each stream

// A pointer without const is too little here, and so is a schema that allows a write: weights are shared with
// running graphs all the time.
bool surely_writes(const Access& access) {
  return access.trusted() &&
         (access.exact ? access.writes() : access.use == Use::kWrite && access.evidence != Evidence::kSchema);
}

bool has_taken_the_place_of(const Access& later, const Access& earlier) {
  const Buffer& young = later.buffer;
  const Buffer& old = earlier.buffer;
  return later.trusted() && earlier.trusted() && earlier.known_use() != Use::kNone &&
         young.kind == BufferKind::kTensor && old.kind == BufferKind::kTensor &&
         old.generation < young.generation && young.start < old.start + old.size &&
         old.start < young.start + young.size;
}

void collide_calls(const Submission& earlier, const Submission& later, std::vector<Collision>& collisions) {
  for (const Access& access : later.eager->work.accesses) {
    for (const Access& other : earlier.eager->work.accesses) {
      if (has_taken_the_place_of(access, other)) {
        collisions.push_back({earlier, later, &access, {nullptr, &other}});
        return;
      }
    }
  }
}

void collide_with_graph(const Submission& earlier, const Submission& later,
                        std::vector<Collision>& collisions) {
  const Footprint& footprint = (earlier.graph ? earlier : later).graph->footprint;
  if (footprint.signals_or_waits()) {
    return;
  }
  for (const Access& access : (earlier.graph ? later : earlier).eager->work.accesses) {
    std::optional<Footprint::Use> worst;
    for (const Footprint::Use& use : footprint.near(access.address, access.end())) {
      if (use.access->overlaps(access) && use.access->buffer.generation == access.buffer.generation &&
          (!worst || std::pair(surely_writes(*use.access), use.access->trust) >
                         std::pair(surely_writes(*worst->access), worst->access->trust))) {
        worst = use;
      }
    }
    if (worst && access.known_use() != Use::kNone) {
      collisions.push_back({earlier, later, &access, *worst});
    }
  }
}

std::string on_its_stream(const EagerWork& eager) {
  return eager.on_default_stream() ? name_of(eager.stream.kind) : "stream " + hex(eager.stream.key.handle);
}

Finding describe_reuse(const Collision& collision) {
  const EagerWork& first = *collision.earlier.eager;
  const EagerWork& second = *collision.later.eager;
  Finding finding = new_finding(kUnorderedAccess, cause_of(first.work, first.site, second.work, second.site));
  finding.blame(first.work, *collision.other.access);
  finding.lines = {
      fmt::format("{}{} {} the {} on {}.", at_line(first.site), name_of(first.work),
                  verb_of(*collision.other.access), buffer_of(*collision.other.access), on_its_stream(first)),
      fmt::format("{}{} uses the {} on {}. The allocator used that memory again, and nothing orders the two.",
                  at_line(second.site), name_of(second.work), buffer_of(*collision.eager_access),
                  on_its_stream(second))};
  finding.fix =
      "Fix: keep the first tensor until its stream has been waited for, or call Tensor.record_stream on it.";
  finding.add_place("first", first.site);
  finding.add_place("second", second.site);
  return finding;
}

// Returns nothing if neither side is known to write.
std::optional<Suspicion> describe_launch_race(Process& state, const Collision& collision) {
  const bool launched_first = collision.earlier.graph != nullptr;
  const Submission& launch = launched_first ? collision.earlier : collision.later;
  const EagerWork& eager = *(launched_first ? collision.later : collision.earlier).eager;
  const Access& access = *collision.eager_access;
  const auto& [node, in_graph] = collision.other;

  std::string what =
      fmt::format("{} {}", name_of(eager.work), surely_writes(access) ? "writes" : verb_of(access));
  if (!(surely_writes(access) && in_graph->trusted()) && !(surely_writes(*in_graph) && access.trusted())) {
    // PyTorch's indexing kernels hide their pointers among stale bytes, so the operator has to tell.
    const std::string op = access.known_use() == Use::kUnknown ? state.operators.find(eager.site.native) : "";
    const bool may_write = pytorch::works_in_place(op) || surely_writes(access);
    if (!may_write || access.address != access.buffer.start) {
      return std::nullopt;
    }
    what = op.empty() ? what : fmt::format("{} works in place, and may write", op);
  }
  const Site captured = launch.graph->footprint.site(collision.other);
  Finding finding = new_finding(kUnorderedAccess, cause_of(eager.work, eager.site, node->work, captured));
  finding.blame(eager.work, access);
  finding.nodes = {node->id};
  finding.lines = {
      fmt::format("{}{} the {} on {}.", at_line(eager.site), what, buffer_of(access), on_its_stream(eager)),
      fmt::format("{}{} {} it in a launch of the graph on {}, and nothing orders the two.", at_line(captured),
                  name_of(node->work, node->id), verb_of(*in_graph), on_its_stream(*launch.eager))};
  finding.fix = launched_first ? "Fix: make that call's stream wait for the stream of the graph's launch."
                               : "Fix: before the launch, make its stream wait for that call's stream.";
  finding.add_place("called", eager.site);
  finding.add_place("graph launched", launch.eager->site);
  return Suspicion{std::move(finding), launch.graph};
}

}  // namespace

std::vector<Collision> find_collisions(Process& state, History& history, const Submission& submission) {
  std::vector<Collision> collisions;
  state.eager.with([&](const EagerOrder& order) {
    for (auto& [stream, queue] : history.unfinished) {
      while (!queue.empty() && (queue.size() > kMostUnfinished || order.has_finished(queue.front().moment))) {
        queue.pop_front();
      }
      for (const Submission& earlier : std::views::reverse(queue)) {
        if (order.precedes(earlier.moment, submission.moment)) {
          break;
        }
        if (!earlier.graph && !submission.graph) {
          collide_calls(earlier, submission, collisions);
        } else if (!earlier.graph || !submission.graph) {
          collide_with_graph(earlier, submission, collisions);
        }
      }
    }
  });
  std::erase_if(history.unfinished, [](const auto& entry) { return entry.second.empty(); });
  history.unfinished[submission.moment.stream].push_back(submission);
  return collisions;
}

void judge_collisions(Process& state, std::span<const Collision> collisions, Suspicions& found) {
  for (const Collision& collision : collisions) {
    if (collision.other.node == nullptr) {
      found.push_back({describe_reuse(collision)});
    } else if (std::optional<Suspicion> race = describe_launch_race(state, collision)) {
      found.push_back(*std::move(race));
    }
  }
}

}  // namespace inlane
