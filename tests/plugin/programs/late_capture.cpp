// Captures again after its threads' thread_local objects have ended: in a key's destructor, and at exit.
#include <dlfcn.h>
#include <pthread.h>

#include <thread>

#include "plugin/inlane.h"
#include "tests/support/mix_program.hpp"

namespace inlane::testing {
namespace {

const Device* g_device = nullptr;

void capture_and_check() {
  const auto find = reinterpret_cast<decltype(&inlane_api)>(dlsym(RTLD_DEFAULT, "inlane_api"));
  if (find != nullptr) {
    find(INLANE_API_VERSION)->set_graph_label("a label that is too long to lie inside its string");
    find(INLANE_API_VERSION)->set_node_label("and another one of those, for the nodes");
  }
  constexpr std::size_t kNodes = 8;
  const MixProgram program(*g_device);
  CUgraph graph = program.capture([&] {
    for (std::size_t word = 1; word <= kNodes; ++word) {
      program.launch(0, word, 0, 0, 1);
    }
  });
  program.replay(instantiate(graph));
  std::puts(program.read(kNodes) == mix(0, 0, 1) ? "right" : "wrong");
}

}  // namespace
}  // namespace inlane::testing

int main() {
  using inlane::testing::capture_and_check;
  static const inlane::testing::Device device;
  inlane::testing::g_device = &device;
  pthread_key_t key{};
  pthread_key_create(&key, [](void* /*value*/) { capture_and_check(); });
  std::thread([&] {
    capture_and_check();
    pthread_setspecific(key, &key);
  }).join();
  capture_and_check();
  return std::atexit(capture_and_check);
}
