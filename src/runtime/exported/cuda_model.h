// What only a CUDA library has: a call on the caller's stream, and on arrays in the GPU's memory.
#ifndef AUTOTUNE_RUNTIME_CUDA_MODEL_H
#define AUTOTUNE_RUNTIME_CUDA_MODEL_H

#include "runtime/cuda_driver.h"
#include "runtime/gpu.h"

// What generated kernels may assume of an array.
enum { kArrayAlignment = 64 };

// `names` go with `pointers`, which it changes and puts back. An input that gives a size is in the host's
// memory.
autotune_status at_enqueue(at_gpu_instance* instance, struct CUstream_st* stream, const int64_t* sizes,
                           void** pointers, const char* const* names);

#endif
