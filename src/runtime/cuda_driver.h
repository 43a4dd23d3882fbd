// The part of the CUDA driver's API that we use. tests/measure compares it with cuda.h where there is one.
//
// The names are those of the library's symbols, which cuda.h hides behind macros. All are in CUDA 12.0. A
// result, a device and an attribute are ints.
#ifndef AUTOTUNE_RUNTIME_CUDA_DRIVER_H
#define AUTOTUNE_RUNTIME_CUDA_DRIVER_H

#include "runtime/driver.h"

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmod_st;
struct CUstream_st;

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
  F(int, cuMemAlloc_v2, (unsigned long long*, size_t))                                             \
  F(int, cuMemFree_v2, (unsigned long long))                                                       \
  F(int, cuMemcpyHtoD_v2, (unsigned long long, const void*, size_t))                               \
  F(int, cuMemcpyDtoH_v2, (void*, unsigned long long, size_t))                                     \
  F(int, cuMemsetD8_v2, (unsigned long long, unsigned char, size_t))                               \
  F(int, cuModuleLoadData, (struct CUmod_st**, const void* image))                                 \
  F(int, cuModuleUnload, (struct CUmod_st*))                                                       \
  F(int, cuModuleGetFunction, (struct CUfunc_st**, struct CUmod_st*, const char* name))            \
  F(int, cuModuleGetGlobal_v2, (unsigned long long*, size_t*, struct CUmod_st*, const char* name)) \
  F(int, cuFuncSetAttribute, (struct CUfunc_st*, int attribute, int))                              \
  F(int, cuFuncGetAttribute, (int*, int attribute, struct CUfunc_st*))                             \
  F(int, cuLaunchKernel,                                                                           \
    (struct CUfunc_st*, unsigned grid_x, unsigned, unsigned, unsigned block_x, unsigned, unsigned, \
     unsigned shared_bytes, struct CUstream_st*, void** arguments, void** extra))                  \
  F(int, cuEventCreate, (struct CUevent_st**, unsigned flags))                                     \
  F(int, cuEventDestroy_v2, (struct CUevent_st*))                                                  \
  F(int, cuEventRecord, (struct CUevent_st*, struct CUstream_st*))                                 \
  F(int, cuEventSynchronize, (struct CUevent_st*))                                                 \
  F(int, cuEventElapsedTime, (float* milliseconds, struct CUevent_st*, struct CUevent_st*))

typedef struct {
  AT_CUDA_FUNCTIONS(AT_DECLARE)
} at_cuda_api;

typedef struct {
  at_gpu gpu;
  at_cuda_api api;
  int device;
  struct CUctx_st* context;
  struct CUctx_st* callers_context;
} at_cuda;

#endif
