// The CSA and HCA compressors' pooling.
#include "kernels/compressor.hpp"

namespace dsv4::pooling {

template <int kRatio>
DSV4_KERNEL(kThreads)
void compress_kernel(Problem problem, bf16* pool) {
  auto& shared = shared_memory<typename Layout<kRatio>::Shared>();
  const Slots<kRatio> slots(problem);
  slots.pool(shared);
  if (slots.team == 0 && slots.row < problem.tokens / kRatio) {
    store(pool + slots.row * problem.width + slots.channel, load(&shared.sum[0][slots.place()]));
  }
}

template <int kRatio>
void launch_forward(Stream stream, const Problem& problem, bf16* pool) {
  launch<compress_kernel<kRatio>, kThreads, typename Layout<kRatio>::Shared>(
      stream, Layout<kRatio>::grid(problem.tokens / kRatio, problem.width), problem, pool);
}

}  // namespace dsv4::pooling

void dsv4::compress(Stream stream, Input<bf16, 2> values, Input<bf16, 2> logits, Input<float, 2> bias,
                    Tensor<bf16, 2> pool) {
  using namespace pooling;
  const Problem problem = checked_problem(values, logits, bias);
  const auto launcher = problem.ratio == kCsa ? launch_forward<kCsa> : launch_forward<kHca>;
  launcher(stream, problem, checked(pool, {problem.tokens / problem.ratio, problem.width}));
}
