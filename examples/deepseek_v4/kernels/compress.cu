// The CSA and HCA compressors' pooling.
#include "kernels/compressor.hpp"

namespace dsv4::pooling {

// With four blocks on each multiprocessor, the blocks of 4,096 tokens all run at once.
DSV4_KERNEL(kThreads, 4)
void compress_csa_kernel(Problem problem, bf16* pool) {
  const Place<kCsa> place{problem};
  if (!place.in_complete_row()) {
    return;
  }
  Softmax<Quad> row = Slots(place, Reading::logits_first).softmax;
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    row.sum[i] *= fast_reciprocal(row.total[i]);
  }
  store(pool + place.pool_offset(), row.sum);
}

DSV4_KERNEL(kThreads, 2)
void compress_hca_kernel(Problem problem, bf16* pool) {
  const Place<kHca> place{problem};
  const Softmax<float> row = shared_memory<Meeting>().merge(Slots(place, Reading::logits_first).softmax);
  if (thread_index() < kStrip) {
    pool[Index{place.row} * problem.width + block_x() * kStrip + thread_index()] =
        to_bf16(row.sum * fast_reciprocal(row.total));
  }
}

}  // namespace dsv4::pooling

void dsv4::compress(Stream stream, Input<bf16, 2> values, Input<bf16, 2> logits, Input<float, 2> bias,
                    Tensor<bf16, 2> pool) {
  using namespace pooling;
  const Problem problem = checked_problem(values, logits, bias);
  const Index rows = problem.tokens / problem.ratio;
  bf16* const out = checked(pool, {rows, problem.width});
  if (problem.ratio == kCsa) {
    launch<compress_csa_kernel, kThreads>(stream, grid_for(problem, rows), problem, out);
  } else {
    launch<compress_hca_kernel, kThreads, Meeting>(stream, grid_for(problem, rows), problem, out);
  }
}
