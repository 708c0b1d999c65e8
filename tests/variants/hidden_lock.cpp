// The stand-in takes one lock in every call. To ThreadSanitizer that orders nearly everything in the program,
// and hides inlane's races. So it is shown neither that lock nor what the lock protects.
#include <pthread.h>
#include <sched.h>

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

void AnnotateIgnoreSyncBegin(const char* file, int line);
void AnnotateIgnoreSyncEnd(const char* file, int line);
void AnnotateIgnoreWritesBegin(const char* file, int line);  // and reads
void AnnotateIgnoreWritesEnd(const char* file, int line);
int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t* mutex);

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  sched_yield();  // so that threads overlap on few cores too
  AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  return __real_pthread_mutex_lock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t* mutex) {
  const int status = __real_pthread_mutex_unlock(mutex);
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
  return status;
}
}
// NOLINTEND(bugprone-reserved-identifier)
