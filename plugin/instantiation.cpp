#include "plugin/instantiation.hpp"

#include <unistd.h>

#include <optional>
#include <system_error>
#include <utility>

#include "capture/recording_file.hpp"
#include "passes/lane_model.hpp"
#include "passes/pipeline.hpp"
#include "plugin/graph_reader.hpp"
#include "plugin/intercept.hpp"
#include "plugin/process.hpp"

namespace inlane {
namespace {

struct Job {
  Recording recording;
  bool was_read = false;  // `recording.before` holds the graph
  std::size_t lanes_before = 0;
  std::shared_ptr<const Plan> plan;
  std::optional<RewrittenClone> clone;
};

// Why a rewrite that the passes found may not be used.
std::optional<std::string> obstacle(Process& state, CUgraph graph, cuuint64_t flags) {
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0) {
    return "it is instantiated for launch from the device, which the lane model does not cover";
  }
  if (const char* name = unwrapped_entry()) {
    return std::string("the program holds a form of ") + name +
           " that inlane cannot wrap; try a newer inlane";
  }
  if (state.captures.with([&](const Captures& captures) { return captures.is_open(graph); })) {
    return "it is still being captured";
  }
  return std::nullopt;
}

void prepare(Process& state, CUgraph graph, cuuint64_t flags, Job& job) {
  const Settings& settings = state.settings;
  Recording& recording = job.recording;
  const auto with_capture = [&](auto use) {
    state.captures.with([&](const Captures& captures) {
      if (const auto found = captures.finished.find(graph); found != captures.finished.end()) {
        use(found->second);
      }
    });
  };
  recording.source.number = ++state.instantiations;
  with_capture([&](const FinishedCapture& capture) { recording.source.label = capture.label; });
  if (recording.source.label.empty()) {
    recording.source.label = thread_label();
  }
  if (settings.skips(recording.source.label, recording.source.number)) {
    pass_through(recording, "INLANE_SKIP names it");
    return;
  }
  if (const auto length = settings.out.empty() ? plain_chain_length(graph) : std::nullopt) {
    job.lanes_before = std::min<std::size_t>(*length, 1);
    return;
  }

  CaptureRecord record;
  with_capture([&](const FinishedCapture& capture) { record = capture.record; });
  recording.before = read_graph(
      graph, {&record, state.shared_memory.with([](const SharedMemory& memory) { return memory.ranges(); }),
              !settings.out.empty()});
  job.lanes_before = predict_lanes(recording.before).count;
  job.was_read = true;
  run_pipeline(settings.passes, recording);
  if (!recording.after) {
    return;
  }
  if (auto reason = obstacle(state, graph, flags)) {
    pass_through(recording, *std::move(reason));
  } else {
    job.plan = std::make_shared<const Plan>(*recording.after, context_of(record));
    job.clone = rewrite_clone(graph, *job.plan);
  }
}

void write_recording(Process& state, Recording& recording) {
  recording.source.rank = rank_from_environment();
  recording.source.pid = static_cast<std::uint32_t>(getpid());
  recording.source.device = driver::try_current_device_name().value_or("");
  recording.source.driver_version = static_cast<std::uint32_t>(driver::version());
  try {
    save_in(recording, state.settings.out);
  } catch (const std::system_error& error) {
    state.log.write_once(
        LogLevel::kWarn, error.code().message(),
        std::string(error.what()) + ". The graph runs, but is not recorded. Check INLANE_OUT.");
  }
}

void report(Process& state, Job& job) {
  Recording& recording = job.recording;
  const std::size_t lanes_after = recording.after ? predict_lanes(*recording.after).count : job.lanes_before;
  state.summary.add(recording.outcome, job.lanes_before, lanes_after, Summary::Clock::now());

  const Source& source = recording.source;
  const std::string name =
      "graph " + std::to_string(source.number) + (source.label.empty() ? "" : " \"" + source.label + "\"");
  if (recording.outcome == Outcome::kPassedThrough) {
    state.log.write_once(LogLevel::kWarn, recording.reason,
                         name + " is passed through untouched: " + recording.reason);
  }
  state.log.write(LogLevel::kDebug, name + ": " + std::string(outcome_name(recording.outcome)) + ", lanes " +
                                        std::to_string(job.lanes_before) + " -> " +
                                        std::to_string(lanes_after) + " (predicted)");
  if (job.was_read && !state.settings.out.empty()) {
    write_recording(state, recording);
  }
}

// Every new executable replaces what was known under its handle, since one can also end with its context.
void register_executable(Process& state, CUgraphExec executable, Rewrites::Entries entry) {
  const Rewrites::Entries stale = state.rewrites.with([&](Rewrites& rewrites) {
    Rewrites::Entries old = rewrites.take(executable);
    rewrites.put(std::move(entry));
    return old;
  });
}

}  // namespace

CUresult instantiate_through_passes(CUgraphExec* executable, CUgraph graph, cuuint64_t flags,
                                    const std::function<CUresult(CUgraph)>& attempt) {
  if (executable == nullptr || graph == nullptr) {
    return attempt(graph);
  }
  Job job;
  guarded([&] {
    try {
      prepare(process(), graph, flags, job);
    } catch (const std::exception& error) {
      pass_through(job.recording, error.what());
    }
  });

  CUresult status = CUDA_ERROR_UNKNOWN;
  if (job.clone) {
    status = attempt(job.clone->graph.get());
    if (status != CUDA_SUCCESS) {
      job.clone.reset();
      guarded([&] {
        pass_through(job.recording,
                     "instantiating the rewritten clone failed with error " + std::to_string(status));
      });
    }
  }
  if (!job.clone) {
    status = attempt(graph);
  }
  if (status == CUDA_SUCCESS) {
    guarded([&] {
      Rewrites::Entries entry;
      if (job.clone) {
        entry.emplace(*executable, Rewrites::Entry{graph, job.plan, *std::move(job.clone)});
      }
      register_executable(process(), *executable, std::move(entry));
      report(process(), job);
    });
  }
  return status;
}

}  // namespace inlane
