// The launchers of the DeepSeek-V4 kernels. This header needs no GPU compiler.
//
// Each one works on the given stream alone, allocates nothing, never waits for the device, and gives the same
// bits on every run. It throws std::invalid_argument for a bad shape, before it launches anything.
// T is the number of tokens, and may be 0. D is the hidden size. docs/kernels.md has the mathematics.
#pragma once

#include <vector>

#include "kernels/tensor.hpp"

namespace dsv4 {

struct Platform {
  const char* name;
  int lanes;
  int shared_budget;
  Fp8Form native_fp8;
};

Platform platform();

// ---- Hyper-connections. The state is [T, 4, D].

// How many slices the statistics of a flattened state of this length are split into.
int mhc_slices(Index length);

// mix [N, 4D] -> dots [slices, T, N], squares [slices, T]. N is a multiple of 4, and at most 24.
void mhc_partial(Stream stream, Input<bf16, 3> state, Input<float, 2> mix, Tensor<float, 3> dots,
                 Tensor<float, 2> squares);

// dots [slices, T, 24], bias [24], scale [3] -> pre [T, 4], post [T, 4], comb [T, 4, 4]. `length` is 4D.
void mhc_reduce(Stream stream, Input<float, 3> dots, Input<float, 2> squares, Input<float, 1> bias,
                Input<float, 1> scale, Index length, float epsilon, Tensor<float, 2> pre,
                Tensor<float, 2> post, Tensor<float, 3> comb);

// The end of a V4 model: dots [slices, T, 4], bias [4], scale [1] -> pre [T, 4]
void mhc_reduce_head(Stream stream, Input<float, 3> dots, Input<float, 2> squares, Input<float, 1> bias,
                     Input<float, 1> scale, Index length, float epsilon, Tensor<float, 2> pre);

// Combines and normalises: -> out [T, D]. V4 passes the site's own `pre`, and V4.1 that of the site before.
void mhc_combine(Stream stream, Input<bf16, 3> state, Input<float, 2> pre, Input<float, 1> gain,
                 float epsilon, Tensor<bf16, 2> out);

// y [T, D] -> out [T, 4, D], which may be `state`
void mhc_post(Stream stream, Input<bf16, 3> state, Input<bf16, 2> y, Input<float, 2> post,
              Input<float, 3> comb, Tensor<bf16, 3> out);

// ---- Norms and rotary. x and out are [T, heads, width], and may be the same.
// angles [T, 32, 2] holds the cosine and sine of each token's 32 pairs, which are the last 64 channels.

void rms_norm(Stream stream, Input<bf16, 3> x, OptionalInput<float, 1> gain, OptionalInput<float, 3> angles,
              float epsilon, Tensor<bf16, 3> out);

void rotary(Stream stream, Input<bf16, 3> x, Input<float, 3> angles, bool inverse, Tensor<bf16, 3> out);

// ---- Quantised forms, with one scale for every 32 values of a row.

// x [T, K] -> codes [T, K], scales [T, K / 32]. A block that holds NaN or infinity gets the NaN scale and
// zeros.
void mxfp8_quantize(Stream stream, Input<bf16, 2> x, Fp8Form form, Tensor<std::uint8_t, 2> codes,
                    Tensor<std::uint8_t, 2> scales);

// codes [N, K], scales [N, K / 32] -> scratch [N, K]
void int8_expand(Stream stream, Input<std::int8_t, 2> codes, Input<float, 2> scales, Tensor<bf16, 2> scratch);

// ---- Experts. There are E <= 512, of which each token takes k <= 32. An expert outside [0, E) adds nothing.

// logits [T, E], bias [E] -> experts [T, k] by descending biased score and then ascending index, weights [T,
// k]
void router_top_k(Stream stream, Input<float, 2> logits, Input<float, 1> bias, float scale,
                  Tensor<std::int32_t, 2> experts, Tensor<float, 2> weights);

// tokens [T], table [vocabulary, k]. A token outside the vocabulary gets experts -1.
void router_hash(Stream stream, Input<float, 2> logits, Input<std::int32_t, 1> tokens,
                 Input<std::int32_t, 2> table, float scale, Tensor<std::int32_t, 2> experts,
                 Tensor<float, 2> weights);

// gate_up [T, 2 * width], the gates first -> out [T, width]
void swiglu(Stream stream, Input<bf16, 2> gate_up, float limit, Tensor<bf16, 2> out);

// For decoding, since every token reads its experts' weights anew.
// MXFP8 input [T, D], gate_up [E, 2 * width, D], down [E, D, width] -> hidden [T, k, width], out [T, D]
void routed_experts(Stream stream, Input<std::uint8_t, 2> codes, Input<std::uint8_t, 2> scales, Fp8Form form,
                    Input<std::int32_t, 2> experts, Input<float, 2> weights, Input<bf16, 3> gate_up,
                    Input<bf16, 3> down, float limit, Tensor<bf16, 3> hidden, Tensor<bf16, 2> out);

// ---- Compressors. The bias is [4, 2 * width] for CSA and [128, width] for HCA; its rows give the ratio.

// values and logits [T, columns of the bias] -> pool [T / ratio, width], before its norm and rotation
void compress(Stream stream, Input<bf16, 2> values, Input<bf16, 2> logits, Input<float, 2> bias,
              Tensor<bf16, 2> pool);

void compress_backward(Stream stream, Input<bf16, 2> values, Input<bf16, 2> logits, Input<float, 2> bias,
                       Input<bf16, 2> d_pool, Tensor<bf16, 2> d_values, Tensor<bf16, 2> d_logits,
                       Tensor<float, 2> d_bias);

// ---- Indexer. queries [S, heads <= 64, 128], keys [P, 128], weights [S, heads].
// Query s sees key p if 4p + 3 <= s + q_offset + position[0]. `position` lets one graph serve every step.

// -> scores [S, P], with -infinity where a key is not seen
void indexer_scores(Stream stream, Input<bf16, 3> queries, Input<bf16, 2> keys, Input<float, 2> weights,
                    Index q_offset, OptionalInput<std::int32_t, 1> position, Tensor<float, 2> scores);

// The same for finite OCP E4M3 codes, on every platform. A key's score is multiplied by its key_scales [P].
// The caller multiplies each head's weight by the scale of its query.
void indexer_scores_fp8(Stream stream, Input<std::uint8_t, 3> queries, Input<std::uint8_t, 2> keys,
                        Input<float, 1> key_scales, Input<float, 2> weights, Index q_offset,
                        OptionalInput<std::int32_t, 1> position, Tensor<float, 2> scores);

// -> scores and indices [S, K <= 512], by descending score and then ascending index, padded with -1.
// `chunk` [S, c] is workspace for the scores of c keys. The result does not depend on c.
void indexer_top_k(Stream stream, Input<bf16, 3> queries, Input<bf16, 2> keys, Input<float, 2> weights,
                   Index q_offset, OptionalInput<std::int32_t, 1> position, Tensor<float, 2> chunk,
                   Tensor<float, 2> scores, Tensor<std::int32_t, 2> indices);

// ---- Sparse MLA. q [T, H, 512], kv [rows, 512], indices [T, width], sink [H].
// q and kv may instead both be 576 wide: the last 64 channels count as zeros, and are never read.
// An index outside [0, rows) is an empty slot.

struct MlaTiles {
  int heads;   // of one block
  int slots;   // of one step
  int stages;  // KV tiles in shared memory
  // Whether scoring and summing have warps of their own. Only sm_90a builds such tiles.
  bool specialized = false;
};

// The tiles that are built and fit this platform, the default first.
std::vector<MlaTiles> sparse_mla_tiles();
std::vector<MlaTiles> sparse_mla_backward_tiles();

// -> out [T, H, 512], log_sum [T, H]: the natural logarithm of the softmax's denominator, with the sink
void sparse_mla(Stream stream, Input<bf16, 3> q, Input<bf16, 2> kv, Input<std::int32_t, 2> indices,
                Input<float, 1> sink, MlaTiles tiles, Tensor<bf16, 3> out, Tensor<float, 2> log_sum);

// sparse_mla for so few tokens that their blocks would leave most of the device idle. Each token's slots are
// cut into s <= 1024 splits. The workspace is parts [s, T, H, 512] and part_log_sums [s, T, H]. s sets the
// last bits of the results, and s = 1 gives those of sparse_mla.
void sparse_mla_split(Stream stream, Input<bf16, 3> q, Input<bf16, 2> kv, Input<std::int32_t, 2> indices,
                      Input<float, 1> sink, MlaTiles tiles, Tensor<bf16, 4> parts,
                      Tensor<float, 3> part_log_sums, Tensor<bf16, 3> out, Tensor<float, 2> log_sum);

// Works on c tokens at a time. The workspace is delta [T, H], terms [c, ceil(H / tiles.heads), width, 512]
// and readers [rows, c]. c sets the order in which d_kv is added up, and so its last bits.
void sparse_mla_backward(Stream stream, Input<bf16, 3> q, Input<bf16, 2> kv, Input<std::int32_t, 2> indices,
                         Input<float, 1> sink, Input<bf16, 3> out, Input<float, 2> log_sum,
                         Input<bf16, 3> d_out, MlaTiles tiles, Tensor<float, 2> delta, Tensor<bf16, 4> terms,
                         Tensor<std::int32_t, 2> readers, Tensor<bf16, 3> d_q, Tensor<float, 2> d_kv,
                         Tensor<float, 1> d_sink);

}  // namespace dsv4
