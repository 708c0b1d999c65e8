// A library with debug information, so that a finding can name one of its lines.
#include <cuda.h>

extern "C" [[gnu::visibility("default")]] bool synchronise_by_mistake() {
  return cuCtxSynchronize() == CUDA_SUCCESS;
}
