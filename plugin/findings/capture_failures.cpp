// None of these findings is certain: a correct program may try a call or a capture, and fall back if it
// fails.
#include "plugin/findings/capture_failures.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <ranges>
#include <string_view>

#include "capture/graph/dag.hpp"
#include "capture/recording/phrases.hpp"
#include "capture/support/format.hpp"
#include "capture/support/text.hpp"
#include "plugin/read/calls.hpp"

namespace inlane {
namespace {

struct Victim {
  cuuint64_t id = 0;
  CUstream origin = nullptr;  // null if it cannot be asked from this thread
  Source source;
  CUfunction last_kernel = nullptr;
  bool own_thread = false;
  Site last_from_python{};
};

// The captures that a failed call has just invalidated. Each is returned once.
std::vector<Victim> take_victims(Process& state, CUresult status) {
  std::vector<Victim> victims;
  state.captures.for_each_open([&](cuuint64_t id, const OpenCapture& capture) {
    if (!capture.blamed) {
      victims.push_back({id, capture.can_be_asked() ? capture.origin : nullptr, source_of(capture),
                         *capture.last_kernel, capture.thread == pthread_self(), capture.last_from_python});
    }
  });
  std::erase_if(victims, [&](const Victim& victim) {
    const bool invalid = victim.origin == nullptr ? status == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                                  : driver::try_capture_state(victim.origin).status ==
                                                        driver::CaptureState::Status::kInvalid;
    bool is_first = false;
    if (invalid) {
      state.captures.with_open(
          victim.id, [&](OpenCapture& capture) { is_first = !std::exchange(capture.blamed, true); });
    }
    return !is_first;
  });
  return victims;
}

std::string last_kernel_line(CUfunction kernel) {
  if (kernel == nullptr) {
    return "No kernel had been captured yet.";
  }
  KernelCall call;
  call.params.kern = driver::as_kernel(kernel);
  call.params.func = call.params.kern == nullptr ? kernel : nullptr;
  return fmt::format("The last kernel captured was {}.", name_of(work_of({call})));
}

std::string this_thread() {
  constexpr std::size_t kLongestName = 16;
  std::array<char, kLongestName> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  // glibc 2.28 has no gettid().
  return fmt::format("thread {} \"{}\"", syscall(SYS_gettid), name.data());
}

void publish_for(Process& state, const Victim& victim, Finding finding) {
  finding.lines.push_back(last_kernel_line(victim.last_kernel));
  const Site here = state.sites.here();
  // A thread of autograd's has no Python stack, but works for the line that last launched something.
  if (here.python.empty()) {
    finding.add_place("the capture had got as far as a launch", victim.last_from_python);
  }
  finding.add_place("called", here);
  state.reporter.publish(std::move(finding), victim.source);
}

std::string fix_for(std::string_view name, CUresult status, bool own_thread) {
  if (status == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
    return "The default stream waits for blocking streams. To fix the source, pass the call another stream, "
           "or capture on a non-blocking one.";
  }
  if (status < CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED || status > CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD) {
    return "To fix the source, correct the call: it would fail outside a capture too.";
  }
  if (!own_thread && name != "cuCtxSynchronize") {
    return "To fix the source, pause that thread during the capture, or capture in thread-local mode.";
  }
  return "To fix the source, make the call before or after the capture, as in a warm-up step.";
}

void note_dropped(Process& state, const std::string& name, const std::string& failed, CUstream stream) {
  const driver::CaptureState capture = driver::try_capture_state(stream);
  if (capture.status != driver::CaptureState::Status::kInside) {
    return;
  }
  CUfunction last_kernel = nullptr;
  state.captures.with_open(capture.id, [&](const OpenCapture& open) { last_kernel = *open.last_kernel; });
  Finding finding = new_finding(kDroppedCall, name);
  finding.lines = {
      failed +
          " during the capture, which went on. The graph lacks this work, unless the program made up for it.",
      last_kernel_line(last_kernel)};
  finding.fix = "To fix the source, correct the call, and check its status.";
  finding.add_place("called", state.sites.here());
  state.captures.with_open(capture.id,
                           [&](OpenCapture& open) { fold_into(open.notes.findings, std::move(finding)); });
}

Work work_at(CUgraphNode node) {
  const auto call = call_of(node);
  return call ? work_of(*call) : Work{.kind = NodeKind::kUnknown};
}

std::string name_at(const Shape& shape, NodeIndex node) {
  const Work work = work_at(shape.nodes[node]);
  return work.kind == NodeKind::kUnknown ? fmt::format("node {}", node) : name_of(work, node);
}

Finding describe_unjoined(Process& state, const OpenCapture& capture, const Shape& shape, NodeIndex last) {
  const std::optional<StreamIndex> number = shape.graph.nodes[last].work.stream;
  Finding finding = new_finding(kUnjoinedStream, key_of(work_at(shape.nodes[last])));
  finding.blame(work_at(shape.nodes[last]));
  finding.nodes = {last};
  std::string stream = "A side stream";
  for (const auto& [key, index] : capture.recorder.streams()) {
    if (index == number) {
      stream = fmt::format("Capture stream {} ({})", index, hex(key.handle));
      finding.add_place("forked", capture.last_waits.contains(key) ? capture.last_waits.at(key) : Site{});
    }
  }
  finding.lines = {fmt::format("{} was not joined to the capturing stream after {}, so the capture failed.",
                               stream, name_at(shape, last))};
  const auto waits = std::views::reverse(shape.graph.waits);
  const auto fork = std::ranges::find(waits, number, &StreamWait::stream);
  if (fork != waits.end()) {
    finding.lines.push_back(fmt::format("It forked from stream {}{}", fork->source,
                                        fork->nodes.empty()
                                            ? " before any node."
                                            : fmt::format(" after {}.", name_at(shape, fork->nodes[0]))));
  }
  finding.fix = "To fix the source, make the capturing stream wait for it before anything uses its results.";
  if (const auto note = capture.notes.nodes.find(shape.nodes[last]); note != capture.notes.nodes.end()) {
    finding.add_place("last node launched", note->second.site);
  }
  finding.add_place("capture ended", state.sites.here());
  return finding;
}

}  // namespace

void note_failure(const char* function, CUresult status, std::optional<CUstream> stream) noexcept {
  Process* state = capturing_process();
  const std::string_view given = function;
  if (state == nullptr || status == CUDA_ERROR_NOT_READY || status == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
      given == "cuStreamGetCaptureInfo" || given == "cuGetProcAddress") {
    return;
  }
  guarded([&] {
    const std::string name(given);
    const std::string failed = fmt::format("{} failed with {}", name, driver::describe(status));
    for (const Victim& victim : take_victims(*state, status)) {
      Finding finding = new_finding(kIllegalCall, name);
      finding.lines = {failed + ", and that invalidated the capture.",
                       fmt::format("It was called on {}{}", this_thread(),
                                   victim.own_thread ? ", the capturing one." : ", not the capturing one.")};
      finding.fix = fix_for(name, status, victim.own_thread);
      publish_for(*state, victim, std::move(finding));
    }
    if (stream && name.find("Capture") == std::string::npos) {
      note_dropped(*state, name, failed, *stream);
    }
  });
}

void blame_uncaptured_wait(Process& state, CUevent event) {
  for (const Victim& victim : take_victims(state, CUDA_ERROR_STREAM_CAPTURE_ISOLATION)) {
    const Site site = state.event_sites.find(event);
    Finding finding = new_finding(kUncapturedWait, "cuStreamWaitEvent");
    finding.lines = {
        fmt::format("A capturing stream waited for event {}, which was recorded outside the capture, and "
                    "that invalidated the capture.",
                    hex(reinterpret_cast<std::uintptr_t>(event)))};
    if (!state.settings.checks()) {
      finding.lines.emplace_back("Run with --out or --strict to see where it was recorded.");
    } else if (site.empty() && !state.settings.checks_eager_work) {
      finding.lines.emplace_back(
          "Where it was recorded is not known. Run with --eager, which also reads call sites between "
          "replays.");
    }
    finding.fix =
        "To fix the source, wait before the capture begins, record the event inside it, or make the wait an "
        "external one.";
    finding.add_place("recorded", site);
    publish_for(state, victim, std::move(finding));
  }
}

void blame_stray(Process& state, const Work& work) {
  for (const Victim& victim : take_victims(state, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)) {
    Finding finding = new_finding(kStrayWork, key_of(work));
    finding.blame(work);
    finding.lines = {
        fmt::format("{} was sent to the default stream on {}, which ended a capture on a blocking stream.",
                    name_of(work), this_thread())};
    finding.fix = "To fix the source, pass the capturing stream to the call, or move it out of the capture.";
    publish_for(state, victim, std::move(finding));
  }
}

std::vector<Finding> find_unjoined(Process& state, OpenCapture& capture, const Outline& outline,
                                   const driver::Frontier& frontier) {
  Order loose = sinks_of(outline.dag);
  std::erase_if(loose, [&](NodeIndex sink) { return std::ranges::count(frontier, outline.nodes[sink]) > 0; });
  std::vector<Finding> findings;
  if (loose.empty()) {
    return findings;
  }
  for (const auto& [key, number] : capture.recorder.streams()) {
    auto* const stream = reinterpret_cast<CUstream>(key.handle);  // NOLINT(performance-no-int-to-ptr)
    if (const auto info = key == key_of(stream) ? driver::try_capture_info(stream) : std::nullopt;
        info && info->graph == capture.graph) {
      capture.recorder.reached(key, {info->frontier.begin(), info->frontier.end()});
    }
  }
  Shape shape = read_shape(capture.graph);
  capture.recorder.finish(outline.dag, outline.nodes).annotate(shape.graph, outline.nodes);
  for (const NodeIndex last : loose) {
    // A graph that is captured into may have sinks of its own.
    if (capture.target == Target::kNewGraph || shape.graph.nodes[last].work.stream) {
      fold_into(findings, describe_unjoined(state, capture, shape, last));
    }
  }
  return findings;
}

void blame_unseen_call(Process& state, const OpenCapture& capture) {
  if (!capture.blamed) {
    Finding finding = new_finding(kIllegalCall, "unknown");
    finding.lines = {"A call that inlane does not watch invalidated the capture.",
                     last_kernel_line(*capture.last_kernel)};
    finding.fix = "Look for the first call after that kernel that returned an error.";
    finding.add_place("capture ended", state.sites.here());
    state.reporter.publish(std::move(finding), source_of(capture));
  }
}

void publish_dropped(Process& state, const FinishedCapture& capture) {
  for (const Finding& finding : capture.notes ? capture.notes->findings : std::vector<Finding>()) {
    state.reporter.publish(finding, source_of(capture));
  }
}

}  // namespace inlane
