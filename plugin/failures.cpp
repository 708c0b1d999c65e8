#include "plugin/failures.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <ranges>
#include <string_view>

#include "capture/dag.hpp"
#include "capture/text.hpp"
#include "passes/words.hpp"
#include "plugin/calls.hpp"
#include "plugin/capture_hooks.hpp"
#include "plugin/sites.hpp"

namespace inlane {
namespace {

struct Victim {
  cuuint64_t id = 0;
  CUstream origin = nullptr;  // null if it cannot be asked from this thread
  std::string label;
  CUfunction last_kernel = nullptr;
  bool own_thread = false;
};

// The captures that a failed call has just invalidated. Each is returned once.
std::vector<Victim> take_victims(Process& state, CUresult status) {
  std::vector<Victim> victims;
  state.captures.with([&](const Captures& captures) {
    for (const auto& [id, capture] : captures.open) {
      if (!capture.blamed) {
        victims.push_back({id, capture.can_be_asked() ? capture.origin : nullptr, capture.label,
                           *capture.last_kernel, capture.thread == pthread_self()});
      }
    }
  });
  std::erase_if(victims, [&](const Victim& victim) {
    const bool invalid = victim.origin == nullptr ? status == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                                                  : driver::try_capture_state(victim.origin).status ==
                                                        driver::CaptureState::Status::kInvalid;
    bool is_first = false;
    if (invalid) {
      state.with_open_capture(victim.id,
                              [&](OpenCapture& capture) { is_first = !std::exchange(capture.blamed, true); });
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
  call.params.func = kernel;
  return "The last kernel captured was " + name_of(work_of(with_function({call}))) + ".";
}

std::string this_thread() {
  constexpr std::size_t kLongestName = 16;
  std::array<char, kLongestName> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  // glibc 2.28 has no gettid().
  return "thread " + std::to_string(syscall(SYS_gettid)) + " \"" + name.data() + "\"";
}

void publish_for(Process& state, const Victim& victim, Finding finding) {
  finding.lines.push_back(last_kernel_line(victim.last_kernel));
  finding.add_place("called", call_site());
  state.reporter.publish(std::move(finding), {.label = victim.label});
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
  state.with_open_capture(capture.id, [&](const OpenCapture& open) { last_kernel = *open.last_kernel; });
  Finding finding{"dropped-call", "dropped-call:" + name, true};
  finding.lines = {failed + " during the capture, which went on. The graph lacks this work.",
                   last_kernel_line(last_kernel)};
  finding.fix = "To fix the source, correct the call, and check its status.";
  finding.add_place("called", call_site());
  state.with_open_capture(capture.id,
                          [&](OpenCapture& open) { fold_into(open.notes.findings, std::move(finding)); });
}

Work work_at(CUgraphNode node) {
  const auto call = call_of(node);
  return call ? work_of(*call) : Work{.kind = NodeKind::kUnknown};
}

std::string name_at(const Shape& shape, NodeIndex node) {
  const Work work = work_at(shape.nodes[node]);
  return work.kind == NodeKind::kUnknown ? "node " + std::to_string(node) : name_of(work, node);
}

Finding describe_unjoined(const OpenCapture& capture, const Shape& shape, NodeIndex last) {
  const std::optional<StreamIndex> number = shape.graph.nodes[last].work.stream;
  Finding finding{"unjoined-stream", "unjoined-stream:" + key_of(work_at(shape.nodes[last])), true};
  finding.nodes = {last};
  std::string stream = "A side stream";
  for (const auto& [key, index] : capture.recorder.streams()) {
    if (index == number) {
      stream = "Capture stream " + std::to_string(index) + " (" + hex(key.handle) + ")";
      finding.add_place("forked", capture.last_waits.contains(key) ? capture.last_waits.at(key) : Site{});
    }
  }
  finding.lines = {stream + " was not joined to the capturing stream after " + name_at(shape, last) +
                   ", so the capture failed."};
  const auto waits = std::views::reverse(shape.graph.waits);
  const auto fork = std::ranges::find(waits, number, &StreamWait::stream);
  if (fork != waits.end()) {
    finding.lines.push_back(
        "It forked from stream " + std::to_string(fork->source) +
        (fork->nodes.empty() ? " before any node." : " after " + name_at(shape, fork->nodes[0]) + "."));
  }
  finding.fix = "To fix the source, make the capturing stream wait for it before anything uses its results.";
  if (const auto note = capture.notes.nodes.find(shape.nodes[last]); note != capture.notes.nodes.end()) {
    finding.add_place("last node launched", note->second.site);
  }
  finding.add_place("capture ended", call_site());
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
    const std::string failed = name + " failed with " + driver::describe(status);
    for (const Victim& victim : take_victims(*state, status)) {
      Finding finding{"illegal-call", "illegal-call:" + name, true};
      finding.lines = {failed + ", and that invalidated the capture.",
                       "It was called on " + this_thread() +
                           (victim.own_thread ? ", the capturing one." : ", not the capturing one.")};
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
    const Site site = state.event_sites.with(
        [&](const auto& sites) { return sites.contains(event) ? sites.at(event) : Site{}; });
    Finding finding{"uncaptured-wait", "uncaptured-wait:cuStreamWaitEvent", true};
    finding.lines = {"A capturing stream waited for event " + hex(reinterpret_cast<std::uintptr_t>(event)) +
                     ", which was recorded outside the capture, and that invalidated the capture."};
    if (!state.settings.checks()) {
      finding.lines.emplace_back("Run with --out or --strict to see where it was recorded.");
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
    Finding finding{"stray-work", "stray-work:" + key_of(work), true};
    finding.lines = {name_of(work) + " was sent to the default stream on " + this_thread() +
                     ", which ended a capture on a blocking stream."};
    finding.fix = "To fix the source, pass the capturing stream to the call, or move it out of the capture.";
    publish_for(state, victim, std::move(finding));
  }
}

std::vector<Finding> find_unjoined(OpenCapture& capture, const Outline& outline,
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
      fold_into(findings, describe_unjoined(capture, shape, last));
    }
  }
  return findings;
}

void blame_unseen_call(Process& state, const OpenCapture& capture) {
  if (!capture.blamed) {
    Finding finding{"illegal-call", "illegal-call:unknown", true};
    finding.lines = {"A call that inlane does not watch invalidated the capture.",
                     last_kernel_line(*capture.last_kernel)};
    finding.fix = "Look for the first call after that kernel that returned an error.";
    finding.add_place("capture ended", call_site());
    state.reporter.publish(std::move(finding), {.label = capture.label});
  }
}

void publish_dropped(Process& state, const FinishedCapture& capture) {
  for (const Finding& finding : capture.notes ? capture.notes->findings : std::vector<Finding>()) {
    state.reporter.publish(finding, {.label = capture.label});
  }
}

}  // namespace inlane
