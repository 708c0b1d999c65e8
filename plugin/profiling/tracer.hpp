// Times the GPU's work with CUPTI, which is loaded at run time. Functions throw std::runtime_error with a
// message for the user.
//
// A process has one CUPTI subscriber, and PyTorch's profiler gives up on the GPU for good if it finds the
// place taken. So the tracer only subscribes for an instant, to learn whether another profiler is there.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>

#include "capture/recording/trace_writer.hpp"
#include "plugin/system/locked.hpp"

namespace inlane {

// CUPTI's callbacks find the last one that was made, so it must never be destroyed.
class Tracer {
 public:
  // A CUPTI that the process has loaded outranks `path`, which may be empty.
  explicit Tracer(const std::string& path);

  void start();
  [[nodiscard]] std::uint64_t now() const;

  // A number for has_timed(), which stands for all work that has been launched so far.
  std::uint64_t checkpoint();
  // Fetches the times that are ready. It does not wait for the GPU.
  bool has_timed(std::uint64_t checkpoint);

  // Puts all that was traced into `window`, and drops later records. The tracing itself stays on: with CUPTI
  // 13.0, a graph that is launched between cuptiActivityDisable and cuptiFinalize faults at its next launch.
  void stop(TimedWindow& window);

  // Launches stay slower after stop() until this is done. CUPTI may wait for the GPU, so no capture may be
  // open.
  bool try_detach();

 private:
  struct Collected {
    std::uint64_t buffers = 0;
    std::set<std::uint64_t> lent{};  // the numbers of the buffers that CUPTI holds
    bool is_wanted = false;
    bool has_gaps = false;
    std::vector<TimedCall> calls{};
    std::vector<TimedWork> work{};
  };
  struct Functions;

  static void lend_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) noexcept;
  static void take_buffer(void* context, std::uint32_t stream, std::uint8_t* buffer, std::size_t size,
                          std::size_t used) noexcept;
  static void finalize_at_exit_of_call(void* own, int domain, std::uint32_t function,
                                       const void* data) noexcept;

  Collected take(bool wants_more);
  void* subscribe();

  std::shared_ptr<const Functions> cupti_;
  bool is_ours_ = false;  // CUPTI is attached, and no other profiler has been seen since
  bool may_finalize_ = false;
  Locked<Collected> collected_;
};

}  // namespace inlane
