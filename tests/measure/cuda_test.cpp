// NVRTC, and our own declarations of it and of the driver. All of it needs the CUDA Toolkit, and no GPU.
#include <doctest/doctest.h>

#include <type_traits>

#include "codegen/nvrtc.h"
#include "codegen/nvrtc_api.h"
#include "runtime/c_runtime.h"
#include "support/error.h"
#include "target/cuda_numbers.h"

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvrtc.h>

// We ask for the old one, which every driver has; its signature is the same.
#ifdef cuEventElapsedTime
#undef cuEventElapsedTime
extern "C" decltype(cuEventElapsedTime_v2) cuEventElapsedTime;
#endif

// Likewise these two, whose first form the header no longer declares.
#undef cuGraphAddKernelNode
#undef cuGraphExecKernelNodeSetParams
extern "C" std::remove_pointer_t<PFN_cuGraphAddKernelNode_v10000> cuGraphAddKernelNode;
extern "C" std::remove_pointer_t<PFN_cuGraphExecKernelNodeSetParams_v10010> cuGraphExecKernelNodeSetParams;

namespace autotune {
namespace {

using doctest::Contains;

template <typename T>
concept IntSizedEnum = std::is_enum_v<T> && sizeof(T) == sizeof(int);

// An enumeration is passed as an int, by value or by address.
template <typename T>
using AsPassed = std::conditional_t<IntSizedEnum<T>, int,
                                    std::conditional_t<IntSizedEnum<std::remove_pointer_t<T>>, int*, T>>;

template <typename Result, typename... Arguments>
auto as_called(Result (*)(Arguments...)) -> AsPassed<Result> (*)(AsPassed<Arguments>...);

#define SAME_CALL(ours, theirs) \
  static_assert(std::is_same_v<decltype(as_called(ours)), decltype(as_called(theirs))>)
#define SAME_FUNCTION(space, name) SAME_CALL(std::declval<space::Api>().name, &::name)
#define SAME_NUMBER(ours, theirs) static_assert(static_cast<int>(ours) == static_cast<int>(theirs))

SAME_FUNCTION(nvrtc, nvrtcVersion);
SAME_FUNCTION(nvrtc, nvrtcGetErrorString);
SAME_FUNCTION(nvrtc, nvrtcGetNumSupportedArchs);
SAME_FUNCTION(nvrtc, nvrtcGetSupportedArchs);
SAME_FUNCTION(nvrtc, nvrtcCreateProgram);
SAME_FUNCTION(nvrtc, nvrtcDestroyProgram);
SAME_FUNCTION(nvrtc, nvrtcAddNameExpression);
SAME_FUNCTION(nvrtc, nvrtcGetLoweredName);
SAME_FUNCTION(nvrtc, nvrtcCompileProgram);
SAME_FUNCTION(nvrtc, nvrtcGetProgramLogSize);
SAME_FUNCTION(nvrtc, nvrtcGetProgramLog);
SAME_FUNCTION(nvrtc, nvrtcGetCUBINSize);
SAME_FUNCTION(nvrtc, nvrtcGetCUBIN);
SAME_FUNCTION(nvrtc, nvrtcGetPTXSize);
SAME_FUNCTION(nvrtc, nvrtcGetPTX);

#define SAME_DRIVER_FUNCTION(result, name, parameters) SAME_CALL(at_cuda_api().name, &::name);
AT_CUDA_FUNCTIONS(SAME_DRIVER_FUNCTION)

#define SAME_PLACE(ours, theirs) \
  static_assert(offsetof(at_cuda_kernel_node, ours) == offsetof(CUDA_KERNEL_NODE_PARAMS_v1, theirs))
SAME_PLACE(function, func);
SAME_PLACE(grid, gridDimX);
SAME_PLACE(block, blockDimX);
SAME_PLACE(shared_bytes, sharedMemBytes);
SAME_PLACE(arguments, kernelParams);
SAME_PLACE(extra, extra);
static_assert(sizeof(at_cuda_kernel_node) == sizeof(CUDA_KERNEL_NODE_PARAMS_v1));

SAME_NUMBER(nvrtc::kErrorInvalidOption, NVRTC_ERROR_INVALID_OPTION);
SAME_NUMBER(nvrtc::kSuccess, NVRTC_SUCCESS);
SAME_NUMBER(nvrtc::kErrorCompilation, NVRTC_ERROR_COMPILATION);
SAME_NUMBER(cuda::kSuccess, CUDA_SUCCESS);
SAME_NUMBER(cuda::kInvalidValue, CUDA_ERROR_INVALID_VALUE);
SAME_NUMBER(cuda::kStubLibrary, CUDA_ERROR_STUB_LIBRARY);
SAME_NUMBER(cuda::kDeviceUnavailable, CUDA_ERROR_DEVICE_UNAVAILABLE);
SAME_NUMBER(cuda::kNoDevice, CUDA_ERROR_NO_DEVICE);
SAME_NUMBER(cuda::kNotFound, CUDA_ERROR_NOT_FOUND);
SAME_NUMBER(cuda::kIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS);
SAME_NUMBER(cuda::kLaunchOutOfResources, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
SAME_NUMBER(cuda::kLaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT);
SAME_NUMBER(cuda::kAssert, CUDA_ERROR_ASSERT);
SAME_NUMBER(cuda::kHardwareStackError, CUDA_ERROR_HARDWARE_STACK_ERROR);
SAME_NUMBER(cuda::kIllegalInstruction, CUDA_ERROR_ILLEGAL_INSTRUCTION);
SAME_NUMBER(cuda::kMisalignedAddress, CUDA_ERROR_MISALIGNED_ADDRESS);
SAME_NUMBER(cuda::kInvalidAddressSpace, CUDA_ERROR_INVALID_ADDRESS_SPACE);
SAME_NUMBER(cuda::kInvalidPc, CUDA_ERROR_INVALID_PC);
SAME_NUMBER(cuda::kLaunchFailed, CUDA_ERROR_LAUNCH_FAILED);
SAME_NUMBER(cuda::kSystemDriverMismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
SAME_NUMBER(cuda::kCompatNotSupportedOnDevice, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE);
SAME_NUMBER(cuda::kUnknown, CUDA_ERROR_UNKNOWN);
SAME_NUMBER(cuda::kMaxThreadsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
SAME_NUMBER(cuda::kMaxBlockDimX, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X);
SAME_NUMBER(cuda::kMaxBlockDimY, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y);
SAME_NUMBER(cuda::kMaxBlockDimZ, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z);
SAME_NUMBER(cuda::kMaxGridDimX, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X);
SAME_NUMBER(cuda::kMaxGridDimY, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y);
SAME_NUMBER(cuda::kMaxGridDimZ, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z);
SAME_NUMBER(cuda::kMaxSharedMemoryPerBlock, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
SAME_NUMBER(cuda::kWarpSize, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
SAME_NUMBER(cuda::kMaxRegistersPerBlock, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK);
SAME_NUMBER(cuda::kClockRate, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
SAME_NUMBER(cuda::kMultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME_NUMBER(cuda::kMemoryClockRate, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
SAME_NUMBER(cuda::kGlobalMemoryBusWidth, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
SAME_NUMBER(cuda::kL2CacheSize, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
SAME_NUMBER(cuda::kMaxThreadsPerMultiprocessor, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
SAME_NUMBER(cuda::kComputeCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME_NUMBER(cuda::kComputeCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME_NUMBER(cuda::kMaxSharedMemoryPerMultiprocessor,
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
SAME_NUMBER(cuda::kMaxBlocksPerMultiprocessor, CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
SAME_NUMBER(cuda::kMaxSharedMemoryPerBlockOptin, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME_NUMBER(cuda::kFunctionMaxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
SAME_NUMBER(cuda::kFunctionSharedSizeBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);

constexpr const char* kReversal = R"(extern "C" __global__ void reverse(float4* x) {
  __shared__ float4 tile[64];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[63 - threadIdx.x];
})";

// 1,024 threads leave each 64 registers, and 80 values must be held at once.
constexpr const char* kHungry =
    R"(extern "C" __global__ void __launch_bounds__(1024) hungry(volatile float* x) {
  float held[80];
  _Pragma("unroll") for (int i = 0; i < 80; ++i) held[i] = x[i];
  _Pragma("unroll") for (int i = 0; i < 80; ++i) x[i] = held[79 - i];
})";

TEST_CASE("NVRTC gives a cubin, its PTX, and what the kernel takes") {
  const CudaCode code = compile_cuda(kReversal, {.architecture = 90, .keep_ptx = true});
  CHECK(code.cubin.starts_with("\177ELF"));
  CHECK(code.ptx.find(".target sm_90") != std::string::npos);
  CHECK(code.registers > 4);
  CHECK(code.shared_bytes == 1024);
  CHECK(code.spill_bytes == 0);
  CHECK(compile_cuda(kHungry, {.architecture = 75}).spill_bytes > 0);
}

TEST_CASE("a refusal holds the whole log, whichever stage refused") {
  CHECK_THROWS_WITH_AS(compile_cuda("__global__ void k() { nonsense; }", {.architecture = 75}),
                       Contains("nonsense"), SourceRefused);
  std::string greedy = kReversal;
  greedy.replace(greedy.find("[64]"), 4, "[4096]");
  CHECK_THROWS_WITH_AS(compile_cuda(greedy, {.architecture = 75}), Contains("too much shared data"),
                       SourceRefused);
}

TEST_CASE("an NVRTC that suits neither the card nor the driver is the environment's fault") {
  CHECK_THROWS_WITH_AS(require_nvrtc({.architecture = 20}), Contains("does not compile for sm_20"),
                       EnvironmentError);
  CHECK_THROWS_WITH_AS(require_nvrtc({.architecture = 75, .driver_release = 10}),
                       Contains("too new for a driver"), EnvironmentError);
}

}  // namespace
}  // namespace autotune

#else

TEST_CASE("NVRTC") { MESSAGE("skipped: there is no CUDA Toolkit"); }

#endif
