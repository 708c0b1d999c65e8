#include "plugin/lifecycle/strays.hpp"

#include <utility>

#include "capture/support/format.hpp"
#include "passes/checks/checks.hpp"
#include "passes/pipeline/pipeline.hpp"
#include "passes/strays/stray_verdict.hpp"
#include "plugin/read/graph_reader.hpp"
#include "plugin/read/node_reader.hpp"

namespace inlane {
namespace {

struct Owner {
  cuuint64_t id = 0;
  CUstream origin = nullptr;
  CUcontext context = nullptr;
  std::uint64_t generation = 0;
  bool own_thread = false;
  bool may_hold_back = false;
};

// The capture that this thread began last, or else those of other threads.
std::vector<Owner> owners(Process& state) {
  const bool own = state.captures.this_thread_captures();
  std::vector<Owner> found;
  state.captures.for_each_open([&](cuuint64_t id, const OpenCapture& capture) {
    if (own == (capture.thread == pthread_self()) && capture.can_be_asked()) {
      found.resize(own ? 0 : found.size());
      found.push_back({id, capture.origin, capture.context, capture.generation, own,
                       own && capture.target == Target::kNewGraph &&
                           !state.settings.skips(capture.label, state.instantiations + 1)});
    }
  });
  return found;
}

CUgraphNode add_kernel(CUgraph graph, const KernelCall& kernel) {
  CUgraphNode node = driver::add_kernel(graph, kernel.params);
  if (kernel.cooperative) {
    driver::set_attribute(node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {.cooperative = 1});
  }
  for (const CUlaunchAttribute& attribute : kernel.attributes) {
    // A full edge serves where the launch allowed a programmatic one.
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_IGNORE &&
        attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      driver::set_attribute(node, attribute.id, attribute.value);
    }
  }
  return node;
}

CUgraphNode add_call(CUgraph graph, const Call& call, CUcontext context) {
  const driver::ContextScope scope(context);
  if (const auto* kernel = std::get_if<KernelCall>(&call.what)) {
    return add_kernel(graph, *kernel);
  }
  if (const auto* copy = std::get_if<CUDA_MEMCPY3D>(&call.what)) {
    return driver::add_memcpy(graph, *copy, context);
  }
  return driver::add_memset(graph, std::get<CUDA_MEMSET_NODE_PARAMS>(call.what), context);
}

std::string obstacle_for(const Call& call, std::span<const Touch> touches) {
  for (const Touch& touch : touches) {
    const Buffer& buffer = touch.access.buffer;
    if (buffer.unpinned()) {
      return "it uses host memory that is not pinned, and that may be gone by the time of a replay";
    }
    if (buffer.kind == BufferKind::kPinned && call.synchronous) {
      return "the host waits for it, and may rely on that";
    }
  }
  if (const auto* kernel = std::get_if<KernelCall>(&call.what)) {
    for (const CUlaunchAttribute& attribute : kernel->attributes) {
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
          attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT) {
        return "its launch also records an event";
      }
    }
  }
  return "";
}

void keep_as_node(Process& state, const Call& call, CUcontext context, StrayNote& note) {
  try {
    note.kept.holder = driver::create_graph();
    CUgraphNode node = add_call(note.kept.holder.get(), call, context);
    note.stray.work =
        NodeReader(state.memory.remote_ranges(),
                   state.settings.checks() ? NodeReader::Detail::kAllAttributes : NodeReader::Detail::kNames)
            .read(node, context);
    if (const auto* kernel = std::get_if<KernelCall>(&call.what)) {
      note.kept.code = state.strays.code_of(driver::module_of(kernel->params.func), note.stray.work.name);
    }
    note.kept.node = node;
  } catch (const driver::Error& error) {
    note.stray.obstacle = fmt::format("the driver would not make a node of it ({})", error.what());
  }
}

bool is_declared(const StrayNote& note) {
  return note.stray.declared ||
         std::ranges::any_of(note.touches, [](const Touch& touch) { return touch.access.scratch; });
}

std::optional<StrayNote> describe(Process& state, const Owner& owner, CUstream stream, const Call& call) {
  const auto capture = driver::try_capture_info(owner.origin);
  if (!capture) {  // it is invalid already
    return std::nullopt;
  }
  StrayNote note{Stray{work_of(call)}, touches_of(call), {}, owner.generation};
  Stray& stray = note.stray;
  stray.declared =
      stray.work.kind == NodeKind::kKernel && state.memory.is_declared_as_expansion(stray.work.name);
  stray.other_thread = !owner.own_thread;
  if (stray.other_thread && !is_declared(note)) {
    return std::nullopt;
  }
  stray.position = static_cast<NodeIndex>(driver::node_count(capture->graph));
  stray.stream = kind_of(stream);
  stray.obstacle = driver::context_of(stream) == owner.context
                       ? obstacle_for(call, note.touches)
                       : "it runs in another context than the capture";
  if (stray.obstacle.empty()) {
    keep_as_node(state, call, owner.context, note);
  }
  stray.work.accesses = accesses_of(note.touches);
  stray.work.label = node_label();
  stray.requested = is_requested(stray.work, state.settings.repair);
  note.site = state.sites.here();
  state.memory.watch(note.touches);
  return note;
}

void publish_strays(Process& state, const Recording& recording) {
  for (Finding& finding : check_strays(recording)) {
    state.reporter.publish(std::move(finding), recording.source);
  }
}

bool adds_all_held_back(const Recording& recording) {
  const Graph& graph = recording.result();
  return std::ranges::count(graph.strays, true, &Stray::held_back) ==
         std::ranges::count_if(graph.nodes, [&](const Node& node) {
           return node.stray && graph.strays[*node.stray].held_back;
         });
}

void add_in_place(CUgraph graph, const Recording& recording, FinishedCapture& capture) {
  const Graph& after = recording.result();
  const SharedPlan plan = make_plan(recording.before, after, context_of(capture.record));
  const Nodes added =
      rewrite_in_place(place_as_read(graph, plan), kept_strays(capture.notes.get()), Creation::kAsItIs).added;
  auto notes = std::make_shared<CaptureNotes>(*capture.notes);
  for (const Node& node : after.nodes) {
    if (node.stray) {
      CUgraphNode handle = added.at(node.id - plan->own_size());
      notes->added.emplace(handle, *node.stray);
      capture.record.stream_of.emplace(handle, node.work.stream.value_or(0));
    }
  }
  capture.notes = std::move(notes);
}

}  // namespace

Recording read_for_repair(Process& state, CUgraph graph, const FinishedCapture& capture) {
  return {.source = source_of(capture),
          .before = read_graph(graph, {.capture = &capture,
                                       .shared = state.memory.remote_ranges(),
                                       .all_attributes = state.settings.checks(),
                                       .accesses = true})};
}

void note_stray(Process& state, Stream stream, const Call& call) {
  for (const Owner& owner : owners(state)) {
    if (owner.own_thread || state.memory.has_declarations()) {
      if (auto note = describe(state, owner, stream.handle, with_function(call, stream.handle))) {
        state.captures.add_stray(owner.id, *std::move(note));
      }
    }
  }
}

bool hold_back(Process& state, const Call& call) {
  const std::vector<Owner> found = owners(state);
  if (found.empty() || !found[0].may_hold_back || !state.settings.runs(kScratchStream)) {
    return false;
  }
  auto note = describe(state, found[0], CU_STREAM_LEGACY, with_function(call, CU_STREAM_LEGACY));
  if (!note || !note->stray.obstacle.empty() || !(is_declared(*note) || note->stray.requested)) {
    return false;
  }
  note->stray.held_back = true;
  return state.captures.add_stray(found[0].id, *std::move(note));
}

bool settle_held_back(Process& state, CUgraph graph, FinishedCapture& capture) {
  if (!capture.notes || !holds_back(*capture.notes)) {
    return true;
  }
  Recording recording = read_for_repair(state, graph, capture);
  run_pipeline(parse_pipeline(kScratchStream), recording);
  if (adds_all_held_back(recording)) {
    try {
      add_in_place(graph, recording, capture);
      for (Finding& finding : check_strays(recording)) {
        state.reporter.announce(finding, recording.source);
      }
      return true;
    } catch (const driver::Error& error) {
      pass_through(recording, error.what());
    }
  }
  recording.after.reset();
  publish_strays(state, recording);
  return false;
}

void report_strays(Process& state, CUgraph graph, const FinishedCapture& capture, const std::string& reason) {
  if (has_strays(capture)) {
    Recording recording = read_for_repair(state, graph, capture);
    pass_through(recording, reason);
    publish_strays(state, recording);
  }
}

}  // namespace inlane
