// Another preload, in the manner of GPU quota and tracing tools: it too exports dlsym, and hands out a
// wrapper.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <string_view>

namespace {

using Dlsym = void*(void*, const char*);

#if defined(__aarch64__)
constexpr const char* kVersion = "GLIBC_2.17";
#else
constexpr const char* kVersion = "GLIBC_2.2.5";
#endif

decltype(&cuGraphInstantiateWithFlags) g_real = nullptr;

CUresult instantiate(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  std::fputs("dlsym_preload: cuGraphInstantiateWithFlags\n", stderr);
  return g_real(executable, graph, flags);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void* dlsym(void* handle, const char* symbol) noexcept {
  auto* libc = reinterpret_cast<Dlsym*>(dlvsym(RTLD_NEXT, "dlsym", kVersion));
  void* found = reinterpret_cast<Dlsym*>(libc(RTLD_NEXT, "dlsym"))(handle, symbol);
  // A sanitizer asks for strlen before it can serve it.
  if (found == nullptr || symbol[0] != 'c' || symbol[1] != 'u' ||
      std::string_view(symbol) != "cuGraphInstantiateWithFlags") {
    return found;
  }
  g_real = reinterpret_cast<decltype(g_real)>(found);
  return reinterpret_cast<void*>(instantiate);
}
