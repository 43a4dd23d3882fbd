// The part of the CUDA driver's API that we use. tests/measure compares it with cuda.h where there is one.
//
// The names are those of the library's symbols, which cuda.h hides behind macros. All are in CUDA 11.4. A
// result, a device, an attribute and a mode are ints.
#ifndef AUTOTUNE_RUNTIME_CUDA_DRIVER_H
#define AUTOTUNE_RUNTIME_CUDA_DRIVER_H

#include "runtime/driver.h"

// As cuDriverGetVersion counts. JetPack 5 has this one.
enum { kOldestCudaDriver = 11040 };

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUgraphNode_st;
struct CUmod_st;
struct CUstream_st;
struct CUDA_KERNEL_NODE_PARAMS_st;

// The members of that last one.
typedef struct {
  struct CUfunc_st* function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** arguments;
  void** extra;
} at_cuda_kernel_node;

#define AT_CUDA_FUNCTIONS(F)                                                                       \
  F(int, cuInit, (unsigned flags))                                                                 \
  F(int, cuDriverGetVersion, (int*))                                                               \
  F(int, cuGetErrorName, (int, const char**))                                                      \
  F(int, cuGetErrorString, (int, const char**))                                                    \
  F(int, cuDeviceGetCount, (int*))                                                                 \
  F(int, cuDeviceGet, (int* device, int index))                                                    \
  F(int, cuDeviceGetName, (char*, int size, int device))                                           \
  F(int, cuDeviceGetAttribute, (int*, int attribute, int device))                                  \
  F(int, cuDeviceTotalMem_v2, (size_t*, int device))                                               \
  F(int, cuDevicePrimaryCtxRetain, (struct CUctx_st**, int device))                                \
  F(int, cuDevicePrimaryCtxRelease_v2, (int device))                                               \
  F(int, cuCtxGetCurrent, (struct CUctx_st**))                                                     \
  F(int, cuCtxSetCurrent, (struct CUctx_st*))                                                      \
  F(int, cuThreadExchangeStreamCaptureMode, (int* mode))                                           \
  F(int, cuMemAlloc_v2, (unsigned long long*, size_t))                                             \
  F(int, cuMemFree_v2, (unsigned long long))                                                       \
  F(int, cuPointerGetAttribute, (void*, int attribute, unsigned long long))                        \
  F(int, cuMemcpyHtoD_v2, (unsigned long long, const void*, size_t))                               \
  F(int, cuMemcpyHtoDAsync_v2, (unsigned long long, const void*, size_t, struct CUstream_st*))     \
  F(int, cuMemcpyDtoHAsync_v2, (void*, unsigned long long, size_t, struct CUstream_st*))           \
  F(int, cuMemsetD8Async, (unsigned long long, unsigned char, size_t, struct CUstream_st*))        \
  F(int, cuMemsetD32Async, (unsigned long long, unsigned, size_t, struct CUstream_st*))            \
  F(int, cuModuleLoadData, (struct CUmod_st**, const void* image))                                 \
  F(int, cuModuleUnload, (struct CUmod_st*))                                                       \
  F(int, cuModuleGetFunction, (struct CUfunc_st**, struct CUmod_st*, const char* name))            \
  F(int, cuModuleGetGlobal_v2, (unsigned long long*, size_t*, struct CUmod_st*, const char* name)) \
  F(int, cuFuncSetAttribute, (struct CUfunc_st*, int attribute, int))                              \
  F(int, cuFuncGetAttribute, (int*, int attribute, struct CUfunc_st*))                             \
  F(int, cuLaunchKernel,                                                                           \
    (struct CUfunc_st*, unsigned grid_x, unsigned, unsigned, unsigned block_x, unsigned, unsigned, \
     unsigned shared_bytes, struct CUstream_st*, void** arguments, void** extra))                  \
  F(int, cuStreamCreate, (struct CUstream_st**, unsigned flags))                                   \
  F(int, cuStreamDestroy_v2, (struct CUstream_st*))                                                \
  F(int, cuStreamSynchronize, (struct CUstream_st*))                                               \
  F(int, cuStreamWaitEvent, (struct CUstream_st*, struct CUevent_st*, unsigned flags))             \
  F(int, cuStreamGetCtx, (struct CUstream_st*, struct CUctx_st**))                                 \
  F(int, cuStreamIsCapturing, (struct CUstream_st*, int* status))                                  \
  F(int, cuEventCreate, (struct CUevent_st**, unsigned flags))                                     \
  F(int, cuEventDestroy_v2, (struct CUevent_st*))                                                  \
  F(int, cuEventRecord, (struct CUevent_st*, struct CUstream_st*))                                 \
  F(int, cuEventSynchronize, (struct CUevent_st*))                                                 \
  F(int, cuEventElapsedTime, (float* milliseconds, struct CUevent_st*, struct CUevent_st*))        \
  F(int, cuGraphCreate, (struct CUgraph_st**, unsigned flags))                                     \
  F(int, cuGraphDestroy, (struct CUgraph_st*))                                                     \
  F(int, cuGraphAddKernelNode,                                                                     \
    (struct CUgraphNode_st**, struct CUgraph_st*, struct CUgraphNode_st* const* after, size_t,     \
     const struct CUDA_KERNEL_NODE_PARAMS_st*))                                                    \
  F(int, cuGraphAddEventRecordNode,                                                                \
    (struct CUgraphNode_st**, struct CUgraph_st*, struct CUgraphNode_st* const* after, size_t,     \
     struct CUevent_st*))                                                                          \
  F(int, cuGraphInstantiateWithFlags,                                                              \
    (struct CUgraphExec_st**, struct CUgraph_st*, unsigned long long flags))                       \
  F(int, cuGraphExecKernelNodeSetParams,                                                           \
    (struct CUgraphExec_st*, struct CUgraphNode_st*, const struct CUDA_KERNEL_NODE_PARAMS_st*))    \
  F(int, cuGraphExecDestroy, (struct CUgraphExec_st*))                                             \
  F(int, cuGraphLaunch, (struct CUgraphExec_st*, struct CUstream_st*))

typedef struct {
  AT_CUDA_FUNCTIONS(AT_DECLARE)
  // Null before CUDA 11.6.
  int (*cuGraphNodeSetEnabled)(struct CUgraphExec_st*, struct CUgraphNode_st*, unsigned is_enabled);
} at_cuda_api;

typedef struct {
  at_gpu gpu;
  at_cuda_api api;
  int version;  // of the driver
  int device;
  struct CUctx_st* context;
  struct CUstream_st* stream;   // the queue
  struct CUevent_st* enqueued;  // follows the latest call on a stream of the caller's
  struct CUctx_st* callers_context;
  int callers_capture_mode;
} at_cuda;

// As at_check, with the driver's words for the code.
bool at_cuda_check(at_cuda* own, const char* call, int code);
bool at_cuda_launch(at_cuda* own, const at_gpu_launch* launch, struct CUstream_st* stream);
// One by one, and without those of no blocks.
bool at_cuda_launch_all(at_cuda* own, const at_gpu_launch* launches, size_t count,
                        struct CUstream_st* stream);

#endif
