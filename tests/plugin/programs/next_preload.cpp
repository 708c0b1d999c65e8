// Another preload, in the manner of torch_memory_saver: it exports functions and finds the real ones with
// dlsym(RTLD_NEXT). If that lookup were made on inlane's behalf, it would find these again and never return.
#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>

namespace {

template <class Function>
Function* next(const char* symbol) {
  std::fprintf(stderr, "next_preload: %s\n", symbol);
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, symbol));
}

}  // namespace

// One that inlane does not hook, one that it does, and one of the C library.
extern "C" [[gnu::visibility("default")]] CUresult cuMemAlloc(CUdeviceptr* pointer, size_t size) {
  return next<decltype(cuMemAlloc)>("cuMemAlloc_v2")(pointer, size);
}

extern "C" [[gnu::visibility("default")]] CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable,
                                                                               CUgraph graph,
                                                                               unsigned long long flags) {
  return next<decltype(cuGraphInstantiateWithFlags)>("cuGraphInstantiateWithFlags")(executable, graph, flags);
}

extern "C" [[gnu::visibility("default")]] pid_t getppid() noexcept {
  return next<decltype(getppid)>("getppid")();
}
