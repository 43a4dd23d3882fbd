// The part of the CUDA driver's API that we use, declared here so that the build needs no CUDA Toolkit.
// tests/measure compares it with cuda.h where there is one.
//
// The names are those of the library's symbols, which cuda.h hides behind macros. All are in CUDA 12.0.
#pragma once

#include <cstddef>

#include "support/shared_library.h"

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmod_st;
struct CUstream_st;

namespace autotune::cuda {

using Context = CUctx_st*;
using Event = CUevent_st*;
using Function = CUfunc_st*;
using Module = CUmod_st*;
using Stream = CUstream_st*;
using Device = int;
using Pointer = unsigned long long;

enum Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kStubLibrary = 34,
  kDeviceUnavailable = 46,
  kNoDevice = 100,
  kNotFound = 500,
  kIllegalAddress = 700,
  kLaunchOutOfResources = 701,
  kLaunchTimeout = 702,
  kAssert = 710,
  kHardwareStackError = 714,
  kIllegalInstruction = 715,
  kMisalignedAddress = 716,
  kInvalidAddressSpace = 717,
  kInvalidPc = 718,
  kLaunchFailed = 719,
  kSystemDriverMismatch = 803,
  kCompatNotSupportedOnDevice = 804,
  kUnknown = 999,
};

enum DeviceAttribute : int {
  kMaxThreadsPerBlock = 1,
  kMaxBlockDimX = 2,
  kMaxBlockDimY = 3,
  kMaxBlockDimZ = 4,
  kMaxGridDimX = 5,
  kMaxGridDimY = 6,
  kMaxGridDimZ = 7,
  kMaxSharedMemoryPerBlock = 8,
  kWarpSize = 10,
  kMaxRegistersPerBlock = 12,
  kClockRate = 13,  // in kHz
  kMultiprocessorCount = 16,
  kMemoryClockRate = 36,
  kGlobalMemoryBusWidth = 37,  // in bits
  kL2CacheSize = 38,
  kMaxThreadsPerMultiprocessor = 39,
  kComputeCapabilityMajor = 75,
  kComputeCapabilityMinor = 76,
  kMaxSharedMemoryPerMultiprocessor = 81,
  kMaxBlocksPerMultiprocessor = 106,
};

enum FunctionAttribute : int {
  kFunctionMaxThreadsPerBlock = 0,
  kFunctionSharedSizeBytes = 1,
  kFunctionMaxDynamicSharedSizeBytes = 8
};

struct Api {
  SharedLibrary library;

  AUTOTUNE_IMPORT(cuInit, Result(unsigned flags));
  AUTOTUNE_IMPORT(cuDriverGetVersion, Result(int*));
  AUTOTUNE_IMPORT(cuGetErrorName, Result(Result, const char**));
  AUTOTUNE_IMPORT(cuGetErrorString, Result(Result, const char**));

  AUTOTUNE_IMPORT(cuDeviceGetCount, Result(int*));
  AUTOTUNE_IMPORT(cuDeviceGet, Result(Device*, int index));
  AUTOTUNE_IMPORT(cuDeviceGetName, Result(char*, int size, Device));
  AUTOTUNE_IMPORT(cuDeviceGetAttribute, Result(int*, DeviceAttribute, Device));
  AUTOTUNE_IMPORT(cuDeviceTotalMem_v2, Result(size_t*, Device));
  AUTOTUNE_IMPORT(cuDevicePrimaryCtxRetain, Result(Context*, Device));
  AUTOTUNE_IMPORT(cuDevicePrimaryCtxRelease_v2, Result(Device));
  AUTOTUNE_IMPORT(cuCtxSetCurrent, Result(Context));

  AUTOTUNE_IMPORT(cuMemAlloc_v2, Result(Pointer*, size_t));
  AUTOTUNE_IMPORT(cuMemFree_v2, Result(Pointer));
  AUTOTUNE_IMPORT(cuMemcpyHtoD_v2, Result(Pointer, const void*, size_t));
  AUTOTUNE_IMPORT(cuMemcpyDtoH_v2, Result(void*, Pointer, size_t));
  AUTOTUNE_IMPORT(cuMemsetD8_v2, Result(Pointer, unsigned char, size_t));

  AUTOTUNE_IMPORT(cuModuleLoadData, Result(Module*, const void* image));
  AUTOTUNE_IMPORT(cuModuleUnload, Result(Module));
  AUTOTUNE_IMPORT(cuModuleGetFunction, Result(Function*, Module, const char* name));
  AUTOTUNE_IMPORT(cuModuleGetGlobal_v2, Result(Pointer*, size_t*, Module, const char* name));
  AUTOTUNE_IMPORT(cuFuncSetAttribute, Result(Function, FunctionAttribute, int));
  AUTOTUNE_IMPORT(cuFuncGetAttribute, Result(int*, FunctionAttribute, Function));
  // The grid, the block and the dynamic shared bytes are the seven numbers.
  AUTOTUNE_IMPORT(cuLaunchKernel, Result(Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                         unsigned, Stream, void** arguments, void** extra));

  AUTOTUNE_IMPORT(cuEventCreate, Result(Event*, unsigned flags));
  AUTOTUNE_IMPORT(cuEventDestroy_v2, Result(Event));
  AUTOTUNE_IMPORT(cuEventRecord, Result(Event, Stream));
  AUTOTUNE_IMPORT(cuEventSynchronize, Result(Event));
  AUTOTUNE_IMPORT(cuEventElapsedTime, Result(float* milliseconds, Event start, Event end));
};

}  // namespace autotune::cuda
