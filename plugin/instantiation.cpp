#include "plugin/instantiation.hpp"

#include <optional>
#include <utility>

#include "capture/spelling.hpp"
#include "passes/checks.hpp"
#include "passes/lane_model.hpp"
#include "passes/pipeline.hpp"
#include "plugin/failures.hpp"
#include "plugin/graph_reader.hpp"
#include "plugin/intercept.hpp"
#include "plugin/process.hpp"

namespace inlane {
namespace {

struct Job {
  Recording recording;
  bool was_read = false;  // `recording` holds the graph, as far as the report needs it
  LaneCounts lanes;       // `after` counts only if the rewrite is used
  FinishedCapture capture;
  std::vector<Watch> watches;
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
  job.capture = state.finished_capture(graph, false);
  recording.source.number = ++state.instantiations;
  recording.source.label = job.capture.label.empty() ? thread_label() : job.capture.label;
  if (job.capture.notes) {
    recording.findings = job.capture.notes->findings;
  }
  if (settings.skips(recording.source.label, recording.source.number)) {
    pass_through(recording, "INLANE_SKIP names it");
    return;
  }
  const bool accesses = settings.checks() || has_strays(job.capture);
  const bool chains_matter = accesses || std::ranges::any_of(settings.passes, [](const Pass& pass) {
                               return pass.licence != Licence::kReorder && pass.name != kScratchStream;
                             });
  if (const auto length = chains_matter ? std::nullopt : plain_chain_length(graph)) {
    job.lanes.before = std::min<std::size_t>(*length, 1);
    return;
  }

  job.capture = state.finished_capture(graph, true);
  recording.before = read_graph(graph, {&job.capture, state.shared_ranges(), settings.checks(), accesses,
                                        settings.checks() ? &job.watches : nullptr, !chains_matter});
  if (const std::optional<LaneCounts> lanes = run_pipeline(settings.passes, recording)) {
    job.lanes = *lanes;
  } else {
    job.lanes = {predict_lanes(recording.before).count,
                 recording.after ? predict_lanes(*recording.after).count : 0};
  }
  job.was_read = true;
  if (!recording.after) {
    return;
  }
  if (auto reason = obstacle(state, graph, flags)) {
    pass_through(recording, *std::move(reason));
  } else {
    job.plan =
        std::make_shared<const Plan>(recording.before, *recording.after, context_of(job.capture.record));
    if (!accesses) {
      // Nothing reports on the nodes. The clone can take their memory while it is still in the cache.
      recording.before = {};
      recording.after.emplace();
      job.capture.record = {};
    }
    try {
      job.clone = rewrite_clone(graph, *job.plan, job.capture.notes.get());
    } catch (const driver::Error& error) {
      // A bare reading does not show a device-updatable node, so the driver is the first to object.
      pass_through(recording, why_not_editable(read_graph(graph, {})).value_or(error.what()));
    }
  }
}

void watch(Process& state, CUgraphExec executable, Job& job, const std::filesystem::path& file) {
  for (const Node& node : job.recording.result().nodes) {
    if (node.stray && node.id >= job.recording.before.nodes.size()) {
      const StrayNote& note = job.capture.notes->strays[*node.stray];
      for (const Touch& touch : note.touches) {
        if (touch.block && touch.access.trusted()) {
          job.watches.push_back({touch, nullptr, node.id, false, node.work, note.site});
        }
      }
    }
  }
  for (const Watch& one : job.watches) {
    watch_blocks(state, {&one.touch, 1});
  }
  state.watches.with(
      [&](Watches& all) { all[executable] = {job.recording.source, file, std::move(job.watches)}; });
}

std::filesystem::path publish(Process& state, Job& job) {
  Recording& recording = job.recording;
  if (!job.was_read) {
    for (const Finding& finding : recording.findings) {
      state.reporter.publish(finding, recording.source);
    }
    return {};
  }
  if (state.settings.checks()) {
    run_checks(recording);
  } else {
    std::ranges::move(check_strays(recording), std::back_inserter(recording.findings));
  }
  return state.reporter.publish(recording);
}

void report(Process& state, CUgraphExec executable, Job& job) {
  const Recording& recording = job.recording;
  const std::size_t lanes_after = recording.after ? job.lanes.after : job.lanes.before;
  state.summary.add(recording.outcome, job.lanes.before, lanes_after, Summary::Clock::now());

  if (recording.outcome == Outcome::kPassedThrough) {
    state.log.write_once(LogLevel::kWarn, recording.reason,
                         name_of(recording.source) + " is passed through untouched: " + recording.reason);
  }
  if (state.log.shows(LogLevel::kDebug)) {
    state.log.write(LogLevel::kDebug, name_of(recording.source) + ": " +
                                          std::string(spelling(recording.outcome)) + ", lanes " +
                                          std::to_string(job.lanes.before) + " -> " +
                                          std::to_string(lanes_after) + " (predicted)");
  }
  const std::filesystem::path file = publish(state, job);
  if (state.settings.checks()) {
    watch(state, executable, job, file);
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
        entry.emplace(*executable, Rewrites::Entry{graph, job.plan, *std::move(job.clone),
                                                   job.plan->added.empty() ? nullptr : job.capture.notes});
      }
      register_executable(process(), *executable, std::move(entry));
      report(process(), *executable, job);
    });
  } else {
    guarded([&] { publish_dropped(process(), job.capture); });
  }
  return status;
}

}  // namespace inlane
