#include "plugin/hooks/work_hooks.hpp"

#include <array>
#include <utility>

#include "plugin/findings/capture_failures.hpp"
#include "plugin/findings/captured_arguments.hpp"
#include "plugin/findings/eager_races.hpp"
#include "plugin/lifecycle/proof.hpp"
#include "plugin/lifecycle/strays.hpp"
#include "plugin/read/recent_nodes.hpp"
#include "plugin/state/process.hpp"

namespace inlane {
namespace {

// Spares the next launches on the same streams the question to the driver, and the lock.
struct KnownStream {
  const Process* state = nullptr;
  std::uint64_t capture_changes = 0;
  CUstream stream = nullptr;
  LastKernel* last_kernel = nullptr;
};

constinit thread_local std::array<KnownStream, 4> t_known_streams;

void note_captured(Process& state, cuuint64_t id, Stream stream, const Call& given) {
  const bool checks = state.settings.checks();
  const auto takes_notes = [&](const OpenCapture& capture) {
    return checks || !capture.notes.strays.empty();
  };
  bool wanted = false;
  state.captures.with_open(id, [&](const OpenCapture& capture) { wanted = takes_notes(capture); });
  std::optional<std::pair<Handle, NodeNote>> note;
  std::vector<Finding> nulls;
  if (const auto info = wanted ? driver::try_capture_info(stream.handle) : std::nullopt;
      info && info->frontier.size() == 1) {
    const Call call = with_function(given, stream.handle);
    const driver::ArgumentLayout layout = layout_of(call);
    note = {info->frontier[0],
            {addresses_in(call, layout), touches_of(call, layout), checks ? state.sites.here() : Site{},
             node_label()}};
    if (checks) {
      state.memory.watch(note->second.touches);
      nulls = find_null_arguments(state, call, layout, note->second.site);
    }
  }
  const auto* kernel = std::get_if<KernelCall>(&given.what);
  state.captures.with_open(id, [&](OpenCapture& capture) {
    if (kernel != nullptr) {
      *capture.last_kernel = kernel->params.func;
    }
    if (kernel != nullptr && !takes_notes(capture)) {
      std::ranges::rotate(t_known_streams, t_known_streams.end() - 1);
      t_known_streams.front() = {&state, state.captures.changes(), stream.handle, capture.last_kernel};
    }
    for (Finding& finding : nulls) {
      fold_into(capture.notes.findings, std::move(finding));
    }
    if (note && !note->second.site.python.empty()) {
      capture.last_from_python = note->second.site;
    }
    // An empty copy adds no node, and leaves the last one's note.
    if (note) {
      const auto [entry, is_new] = capture.notes.nodes.insert(*std::move(note));
      if (checks && is_new) {
        add_recent_node(id, {entry->first, stream.handle, kernel != nullptr});
      }
    }
  });
}

CUresult submit_outside_captures(Process& state, Stream stream, const Call& call,
                                 const std::function<CUresult()>& send) {
  bool waits_for_stream = false;
  guarded([&] {
    waits_for_stream =
        follows_eager_work() && order_eager_work(state, stream, with_function(call, stream.handle));
  });
  const CUresult status = send();
  if (status == CUDA_SUCCESS && waits_for_stream) {
    note_stream_finished(stream);
  }
  if (status == CUDA_SUCCESS && state.captures.any_open()) {
    guarded([&] { note_stray(state, stream, call); });
  }
  if (status == CUDA_SUCCESS && fast_path::is_barred(fast_path::kProof) &&
      !state.captures.this_thread_captures()) {
    guarded([&] { note_use_outside_captures(state, with_function(call, stream.handle)); });
  }
  return status;
}

}  // namespace

bool watches_work() noexcept {
  const Process* state = existing_process();
  return state != nullptr && (state->settings.follows_eager_work || state->captures.any_open() ||
                              fast_path::is_barred(fast_path::kProof));
}

std::atomic<CUfunction>* last_kernel_if_known(Stream stream) noexcept {
  if (const Process* state = capturing_process()) {
    for (const KnownStream& known : t_known_streams) {
      if (known.stream == stream.handle && known.state == state &&
          known.capture_changes == state->captures.changes()) {
        return known.last_kernel;
      }
    }
  }
  return nullptr;
}

CUresult submit_watched(Stream stream, const Call& call, const std::function<CUresult()>& send) {
  using Status = driver::CaptureState::Status;
  Process& state = *existing_process();
  const driver::CaptureState capture =
      state.captures.any_open() ? driver::try_capture_state(stream.handle) : driver::CaptureState{};
  if (capture.status == Status::kOutside) {
    return submit_outside_captures(state, stream, call, send);
  }
  bool held_back = false;
  guarded([&] { held_back = capture.status == Status::kWouldEndOne && hold_back(state, call); });
  if (held_back) {
    return CUDA_SUCCESS;
  }
  const CUresult status = send();
  guarded([&] {
    if (status == CUDA_SUCCESS && capture.status == Status::kInside) {
      note_captured(state, capture.id, stream, call);
    } else if (status == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
      blame_stray(state, work_of(with_function(call, stream.handle)));
    }
  });
  return status;
}

CUresult launch_configured(Next<const CUlaunchConfig*, CUfunction, void**, void**> next,
                           const CUlaunchConfig* config, CUfunction function, void** arguments,
                           void** extra) {
  const auto send = [&] { return next(config, function, arguments, extra); };
  const auto describe = [&] {
    return Call{KernelCall{
        {function, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX, config->blockDimY,
         config->blockDimZ, config->sharedMemBytes, arguments, extra, nullptr, nullptr},
        {config->attrs, config->attrs == nullptr ? 0 : config->numAttrs}}};
  };
  return config == nullptr ? send() : submit_kernel({next, config->hStream}, function, describe, send);
}

CUDA_MEMCPY3D linear_copy(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  CUDA_MEMCPY3D copy{};
  copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.srcDevice = from;
  copy.dstDevice = to;
  copy.WidthInBytes = size;
  copy.Height = copy.Depth = 1;
  return copy;
}

CUDA_MEMCPY3D as_3d(const CUDA_MEMCPY2D& copy) {
  return {copy.srcXInBytes,
          copy.srcY,
          0,
          0,
          copy.srcMemoryType,
          copy.srcHost,
          copy.srcDevice,
          copy.srcArray,
          nullptr,
          copy.srcPitch,
          0,
          copy.dstXInBytes,
          copy.dstY,
          0,
          0,
          copy.dstMemoryType,
          copy.dstHost,
          copy.dstDevice,
          copy.dstArray,
          nullptr,
          copy.dstPitch,
          0,
          copy.WidthInBytes,
          copy.Height,
          1};
}

}  // namespace inlane
