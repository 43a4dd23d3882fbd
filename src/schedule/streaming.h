// Hides the wait for tensors that no cache holds: a model's state, and those of fused stages, as in a large
// softmax.
//
// A fused block is read in one pass, worked on in the next and written in the last, so memory and arithmetic
// would take turns. Instead, the working pass asks for the next block's input and for this block's output.
#pragma once

#include "ir/program.h"
#include "schedule/nest.h"
#include "target/target.h"

namespace autotune {

// Whether so many bytes are far more than the threads' own caches hold.
inline bool is_streamed(double bytes, const Target& target) {
  return bytes > 8 * static_cast<double>(target.l2_bytes) * target.threads;
}

// `code` is that of `nest`, which is fused in blocks of that size with the `last` one.
void prefetch_streams(Block& code, const Nest& nest, const Nest& last, int64_t block_size,
                      const std::vector<Tensor>& buffers, const Target& target);

// A stretch of a buffer that a nest asks for, evenly over its reduction's steps.
struct Stream {
  TensorId buffer = 0;
  Expr first;
  int64_t elements = 0;
};

// What the stages around a fused product will want from beyond the core's own cache: the next block's input,
// and this block's output. Each is taken to lie as far through its tensor as the block does along the axis.
std::vector<Stream> streams_around(const Nest& first, const Nest& last, const Dim& extent, int64_t block_size,
                                   bool with_output, const std::vector<Tensor>& tensors,
                                   const Target& target);

// The inputs that are a model's state, such as a key-value cache. They alone lie with room to grow.
std::vector<TensorId> state_in(const Compute& compute);

// Between two calls all the weights pass through the caches, so a reduction finds its state in memory, though
// its tuning did not. Each load of that then asks for a line that lies further on.
void prefetch_state(Block& code, TensorId state, int element_bytes);

}  // namespace autotune
