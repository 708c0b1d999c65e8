// A thread's own object. Use it in place of a thread_local that has a destructor.
#pragma once

#include <pthread.h>

#include <optional>
#include <utility>

namespace inlane {

// A program may call the driver from an exit handler or a key's destructor, and by then its thread's
// thread_local objects have ended. This one outlasts exit handlers, and is made again if its thread needs it
// once more. There is one for each type.
template <class Value>
Value& per_thread() {
  static constinit thread_local Value* value = nullptr;
  static constinit std::optional<pthread_key_t> key;  // with no key left, the objects are never freed
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  if (value == nullptr) {
    pthread_once(&once, [] {
      pthread_key_t made{};
      if (pthread_key_create(&made, [](void* /*same*/) { delete std::exchange(value, nullptr); }) == 0) {
        key = made;
      }
    });
    value = new Value();
    if (key) {
      pthread_setspecific(*key, value);
    }
  }
  return *value;
}

}  // namespace inlane
