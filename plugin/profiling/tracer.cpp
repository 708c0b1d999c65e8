#include "plugin/profiling/tracer.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <utility>

#include "capture/support/format.hpp"
#include "plugin/driver/driver.hpp"
#include "plugin/profiling/cupti_abi.hpp"
#include "plugin/state/process.hpp"
#include "plugin/system/loader.hpp"

namespace inlane {
namespace {

constexpr std::array kTracedKinds = {cupti::kKernel, cupti::kMemcpy, cupti::kMemset, cupti::kRuntimeCall,
                                     cupti::kDriverCall};

// It is small, since a profiler that takes over from inlane loses the records that still go into it.
struct TraceBuffer {
  static constexpr std::size_t kSize = 256U << 10U;
  alignas(std::uint64_t) std::array<std::uint8_t, kSize> records{};
  std::uint64_t number = 0;
};

constinit std::atomic<Tracer*> g_tracer;
constinit thread_local void* t_detaching_subscriber = nullptr;

std::vector<std::string> places_of_cupti(int major) {
  const std::string name = fmt::format("libcupti.so.{}", major);
  std::vector<std::string> places;
  // NVIDIA's wheel lies beside inlane's.
  if (Dl_info own{}; dladdr(&g_tracer, &own) != 0) {
    const std::filesystem::path wheels = std::filesystem::path(own.dli_fname).parent_path() / "../nvidia";
    places = {wheels / fmt::format("cu{}/lib", major) / name, wheels / "cuda_cupti/lib" / name};
  }
  places.push_back(name);
  const char* home = std::getenv("CUDA_HOME");
  for (const char* folder : {"extras/CUPTI/lib64", "lib64", "lib"}) {
    places.push_back(fmt::format("{}/{}/{}", home == nullptr ? "/usr/local/cuda" : home, folder, name));
  }
  return places;
}

void* load_cupti(const std::string& path) {
  std::string why;
  const auto open = [&](const std::string& name, int flags = 0) {
    void* library = dlopen(name.c_str(), RTLD_LAZY | flags);
    const char* error = dlerror();
    why = error == nullptr ? "" : error;
    return library;
  };
  // Two copies in one process would fight over the driver.
  for (const char* name : {"libcupti.so.13", "libcupti.so.12"}) {
    if (void* library = open(name, RTLD_NOLOAD)) {
      return library;
    }
  }
  if (!path.empty()) {
    if (void* library = open(path)) {
      return library;
    }
    throw std::runtime_error(
        fmt::format("{}. Set INLANE_CUPTI to the path of libcupti.so, or unset it", why));
  }
  constexpr int kFirstDriverFor13 = 13000;
  constexpr int kMinorStep = 10;
  constexpr std::array kMajors = {13, 12};
  const int version = driver::version();
  const bool takes_13 = version >= kFirstDriverFor13;
  for (const int major : std::span(kMajors).subspan(takes_13 ? 0 : 1)) {
    for (const std::string& place : places_of_cupti(major)) {
      if (void* library = open(place)) {
        return library;
      }
    }
  }
  throw std::runtime_error(fmt::format(
      "CUPTI was not found. Run `pip install {}`, or set INLANE_CUPTI to the path of libcupti.so",
      takes_13 ? fmt::format("'nvidia-cuda-cupti<13.{}'", (version - kFirstDriverFor13) / kMinorStep + 1)
               : "nvidia-cuda-cupti-cu12"));
}

void* cupti_symbol(void* library, const char* name) {
  void* address = loader::libc_dlsym()(library, name);
  if (address == nullptr) {
    throw std::runtime_error(fmt::format("{}. Set INLANE_CUPTI to the path of libcupti.so", dlerror()));
  }
  return address;
}

template <class Record>
Record record_at(const void* address) {
  Record record{};
  std::memcpy(&record, address, sizeof record);
  return record;
}

void keep_record(const void* record, TimedWindow& window) {
  const auto work_of = [](NodeKind kind, const auto& one, std::uint64_t bytes) {
    return TimedWork{kind, one.start, one.end, one.device, one.stream, one.correlation, one.node, bytes};
  };
  const int kind = record_at<int>(record);
  if (kind == cupti::kKernel) {
    const auto kernel = record_at<cupti::KernelRecord>(record);
    TimedWork& work = window.work.emplace_back(
        work_of(NodeKind::kKernel, kernel, kernel.static_shared + kernel.dynamic_shared));
    work.symbol = kernel.name == nullptr ? "" : kernel.name;
    work.grid = kernel.grid;
    work.block = kernel.block;
  } else if (kind == cupti::kMemcpy || kind == cupti::kMemset) {
    const auto transfer = record_at<cupti::TransferRecord>(record);
    window.work.push_back(
        work_of(kind == cupti::kMemcpy ? NodeKind::kMemcpy : NodeKind::kMemset, transfer, transfer.bytes));
  } else if (kind == cupti::kRuntimeCall || kind == cupti::kDriverCall) {
    if (const auto call = record_at<cupti::CallRecord>(record); 0 < call.start && call.start <= call.end) {
      window.calls.push_back({call.start, call.end, call.thread, call.correlation});
    }
  }
}

void check_cupti(cupti::Result result, const char* name, void* library) {
  if (result == cupti::kOtherSubscriber) {
    throw std::runtime_error(
        "another profiler or a debugger uses CUPTI in this process, and inlane gives way. `inlane profile` "
        "also reads the traces of PyTorch's profiler and of Nsight Systems");
  }
  if (result != cupti::kSuccess) {
    const char* text = "no known error";
    using Describe = cupti::Result (*)(cupti::Result, const char**);
    void* describe = cupti_symbol(library, "cuptiGetResultString");
    reinterpret_cast<Describe>(describe)(result, &text);
    Dl_info place{};
    const char* file = dladdr(describe, &place) == 0 ? "CUPTI" : place.dli_fname;
    throw std::runtime_error(fmt::format(
        "{} failed with error {} ({}). Check that {} fits this driver and GPU", name, result, text, file));
  }
}

}  // namespace

template <class... Args>
struct CuptiFunction {
  void* library;
  const char* name;
  cupti::Result (*unchecked)(Args...) = reinterpret_cast<cupti::Result (*)(Args...)>(cupti_symbol(library,
                                                                                                  name));

  void operator()(Args... args) const { check_cupti(unchecked(args...), name, library); }
};

// All are looked up at once, since CUPTI's callbacks must not wait for the loader's lock.
struct Tracer::Functions {
  void* library;
  CuptiFunction<std::uint32_t*> version{library, "cuptiGetVersion"};
  CuptiFunction<std::uint64_t*> timestamp{library, "cuptiGetTimestamp"};
  CuptiFunction<void**, cupti::Callback, void*> subscribe{library, "cuptiSubscribe"};
  CuptiFunction<void*> unsubscribe{library, "cuptiUnsubscribe"};
  CuptiFunction<std::uint32_t, void*, int> enable_domain{library, "cuptiEnableDomain"};
  CuptiFunction<cupti::BufferRequested, cupti::BufferCompleted> set_callbacks{
      library, "cuptiActivityRegisterCallbacks"};
  CuptiFunction<int> enable{library, "cuptiActivityEnable"};
  CuptiFunction<int> disable{library, "cuptiActivityDisable"};
  CuptiFunction<std::uint32_t> flush{library, "cuptiActivityFlushAll"};
  CuptiFunction<std::uint8_t*, std::size_t, void**> next_record{library, "cuptiActivityGetNextRecord"};
  CuptiFunction<> finalize{library, "cuptiFinalize"};
};

Tracer::Tracer(const std::string& path) : cupti_(std::make_shared<Functions>(Functions{load_cupti(path)})) {
  std::uint32_t release = 0;
  cupti_->version(&release);
  if (release < cupti::kRelease12dot4 || release >= cupti::kRelease14) {
    throw std::runtime_error(
        fmt::format("this CUPTI has API version {}, and inlane only knows the records of CUPTI 12.4 to 13.x. "
                    "Install one of those",
                    release));
  }
  may_finalize_ = release >= cupti::kRelease12dot6;  // an older one may crash a program that has graphs
  g_tracer = this;
}

void Tracer::lend_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) noexcept {
  *buffer = nullptr;
  *size = *most_records = 0;
  g_tracer.load()->collected_.with([&](Collected& all) {
    try {
      auto fresh = std::make_unique<TraceBuffer>();
      fresh->number = ++all.buffers;
      all.lent.insert(fresh->number);
      *buffer = fresh.release()->records.data();
      *size = TraceBuffer::kSize;
    } catch (const std::bad_alloc&) {
      all.has_gaps = true;
    }
  });
}

void Tracer::take_buffer(void* /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                         std::size_t /*size*/, std::size_t used) noexcept {
  Tracer& tracer = *g_tracer;
  const std::unique_ptr<TraceBuffer> owned(reinterpret_cast<TraceBuffer*>(buffer));
  try {
    TimedWindow read;
    for (void* record = nullptr;
         tracer.cupti_->next_record.unchecked(buffer, used, &record) == cupti::kSuccess;) {
      keep_record(record, read);
    }
    tracer.collected_.with([&](Collected& all) {
      if (all.lent.erase(owned->number) != 0 && all.is_wanted) {
        std::ranges::move(read.calls, std::back_inserter(all.calls));
        std::ranges::move(read.work, std::back_inserter(all.work));
      }
    });
  } catch (const std::bad_alloc&) {
    tracer.collected_.with([](Collected& all) { all.has_gaps = true; });
  }
}

void* Tracer::subscribe() {
  void* subscriber = nullptr;
  is_ours_ = false;
  cupti_->subscribe(&subscriber, finalize_at_exit_of_call, this);
  is_ours_ = true;
  return subscriber;
}

Tracer::Collected Tracer::take(bool wants_more) {
  return collected_.with(
      [&](Collected& all) { return std::exchange(all, {.buffers = all.buffers, .is_wanted = wants_more}); });
}

void Tracer::start() {
  cupti_->unsubscribe(subscribe());
  take(true);
  cupti_->set_callbacks(lend_buffer, take_buffer);
  std::ranges::for_each(kTracedKinds, cupti_->enable);
}

std::uint64_t Tracer::now() const {
  std::uint64_t time = 0;
  cupti_->timestamp(&time);
  return time;
}

std::uint64_t Tracer::checkpoint() {
  return collected_.with([](const Collected& all) { return all.buffers; });
}

// An ordinary flush only gives back the buffers in which all work has ended.
bool Tracer::has_timed(std::uint64_t checkpoint) {
  cupti_->flush.unchecked(0);
  return collected_.with(
      [&](const Collected& all) { return all.lent.empty() || *all.lent.begin() > checkpoint; });
}

void Tracer::stop(TimedWindow& window) {
  try {
    cupti_->unsubscribe(subscribe());
  } catch (const std::exception&) {  // the tracing is now the other profiler's to switch off
    take(false);
    throw;
  }
  cupti_->flush.unchecked(cupti::kForcedFlush);
  Collected all = take(false);
  if (all.has_gaps) {
    throw std::runtime_error("there was no memory for CUPTI's records");
  }
  window.calls = std::move(all.calls);
  window.work = std::move(all.work);
}

// NVIDIA names this as the one place where cuptiFinalize is safe while work is running.
void Tracer::finalize_at_exit_of_call(void* own, int /*domain*/, std::uint32_t /*function*/,
                                      const void* data) noexcept {
  if (t_detaching_subscriber != nullptr && record_at<int>(data) == cupti::kCallExit) {
    Tracer& tracer = *static_cast<Tracer*>(own);
    tracer.cupti_->unsubscribe.unchecked(std::exchange(t_detaching_subscriber, nullptr));
    tracer.is_ours_ = tracer.cupti_->finalize.unchecked() != cupti::kSuccess;
  }
}

bool Tracer::try_detach() {
  if (is_ours_ && may_finalize_) {
    t_detaching_subscriber = subscribe();
    cupti_->enable_domain.unchecked(1, t_detaching_subscriber, cupti::kDriverDomain);
    guarded([] { driver::current_context(); });  // any call will do
    if (void* left = std::exchange(t_detaching_subscriber, nullptr)) {
      cupti_->unsubscribe(left);
    }
  } else if (is_ours_) {
    cupti_->unsubscribe(subscribe());
  }
  if (is_ours_) {
    std::ranges::for_each(kTracedKinds, cupti_->disable.unchecked);
    may_finalize_ = false;
  }
  return !is_ours_;
}

}  // namespace inlane
