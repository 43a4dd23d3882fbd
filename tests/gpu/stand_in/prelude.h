// Makes CUDA source into host C++. It is compiled with every kernel, so it avoids the standard headers.
// Instructions are executed in the stand-in's library, and host_source.h rewrites what no macro can.
#pragma once

#include "thread_state.h"

extern "C" {
stand_in::ThreadState stand_in_state;

[[gnu::visibility("hidden")]] extern char __ehdr_start[], __bss_start[], _end[];
stand_in::Image stand_in_image = {__ehdr_start, __bss_start, _end};

float fabsf(float), sqrtf(float), expf(float), logf(float), tanhf(float), erff(float), sinf(float),
    cosf(float), floorf(float), ceilf(float), rintf(float), fminf(float, float), fmaxf(float, float),
    powf(float, float), fmaf(float, float, float), expm1f(float), log1pf(float), erfcf(float), tanf(float),
    asinf(float), acosf(float), atanf(float), sinhf(float), coshf(float), asinhf(float), acoshf(float),
    atanhf(float), fmodf(float, float);
double fabs(double), sqrt(double), exp(double), log(double), tanh(double), erf(double), floor(double),
    ceil(double), pow(double, double), fma(double, double, double), expm1(double), log1p(double),
    erfc(double), asin(double), acos(double), atan(double), sinh(double), cosh(double), asinh(double),
    acosh(double), atanh(double), fmod(double, double);
long double sinl(long double), cosl(long double), tanl(long double);
}

// CUDA's are right to two units in the last place. Very near a multiple of pi / 2, glibc's of a double are
// not.
#define sin(x) static_cast<double>(sinl(x))
#define cos(x) static_cast<double>(cosl(x))
#define tan(x) static_cast<double>(tanl(x))

#define __CUDACC__
#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__  // hundreds of inlined instructions would take long to compile
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static  // blocks run one after another

using size_t = decltype(sizeof 0);

static const stand_in::Dim3& gridDim = stand_in_state.grid_size;
static const stand_in::Dim3& blockDim = stand_in_state.block_size;
static const stand_in::Dim3& blockIdx = stand_in_state.block;
static const stand_in::Dim3& threadIdx = stand_in_state.thread;

// The compiler is told to trap on a misaligned access.
struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

inline float2 make_float2(float x, float y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

inline void __syncthreads() { stand_in_state.barrier(); }
inline void __syncwarp(unsigned = ~0U) { stand_in_state.warp_barrier(); }
inline size_t __cvta_generic_to_shared(const void* pointer) { return stand_in_state.shared_address(pointer); }
inline void __trap() { stand_in_state.trap(); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline auto __ldg(const auto* address) { return *address; }
inline auto min(auto a, auto b) { return b < a ? b : a; }
inline auto max(auto a, auto b) { return b > a ? b : a; }

// Threads take turns only where they wait for others.
inline auto atomicAdd(auto* address, auto value) {
  const auto old = *address;
  *address += value;
  return old;
}

// Of whole warps only.
template <typename T>
T __shfl_sync(unsigned, T value, int lane) {
  return __builtin_bit_cast(T, stand_in_state.shuffle(__builtin_bit_cast(unsigned, value), lane));
}

auto __shfl_xor_sync(unsigned mask, auto value, int flipped) {
  return __shfl_sync(mask, value,
                     (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) ^ flipped);
}

#define STAND_IN_UNCOUNTED [[gnu::no_sanitize_address]]

#ifdef STAND_IN_COUNTING
// Two callers deep, since most instructions are wrapped in a function.
#define STAND_IN_SITE \
  ((stand_in::Site)__builtin_return_address(0) ^ (stand_in::Site)__builtin_return_address(1) << 32)

#define STAND_IN_CALLBACKS(name, bytes, ...)                                                      \
  extern "C" STAND_IN_UNCOUNTED void __asan_load##name##_noabort(void* pointer, ##__VA_ARGS__) {  \
    stand_in_state.note_access(pointer, bytes, false, STAND_IN_SITE);                             \
  }                                                                                               \
  extern "C" STAND_IN_UNCOUNTED void __asan_store##name##_noabort(void* pointer, ##__VA_ARGS__) { \
    stand_in_state.note_access(pointer, bytes, true, STAND_IN_SITE);                              \
  }

STAND_IN_CALLBACKS(1, 1)
STAND_IN_CALLBACKS(2, 2)
STAND_IN_CALLBACKS(4, 4)
STAND_IN_CALLBACKS(8, 8)
STAND_IN_CALLBACKS(16, 16)
STAND_IN_CALLBACKS(N, bytes, long bytes)
extern "C" void __asan_handle_no_return() {}
#else
#define STAND_IN_SITE 0
#endif

namespace stand_in {

STAND_IN_UNCOUNTED inline void execute(int instruction, Operand* operands) {
  stand_in_state.execute(instruction, operands, STAND_IN_SITE);
}

template <typename T>
STAND_IN_UNCOUNTED inline Operand bits(T value) {
  if constexpr (sizeof value == 2)
    return __builtin_bit_cast(unsigned short, value);
  else if constexpr (sizeof value == 4)
    return __builtin_bit_cast(unsigned, value);
  else
    return __builtin_bit_cast(Operand, value);
}

template <typename T>
STAND_IN_UNCOUNTED inline void assign(T& destination, Operand bits) {
  if constexpr (sizeof(T) == 2)
    destination = __builtin_bit_cast(T, static_cast<unsigned short>(bits));
  else
    destination = __builtin_bit_cast(T, static_cast<unsigned>(bits));
}

// As in cuLaunchKernel, each argument is given by its address.
template <typename... Parameters>
STAND_IN_UNCOUNTED void call(void (*kernel)(Parameters...), void* const* arguments) {
  // Within braces, the order of evaluation is fixed.
  struct InOrder {
    InOrder(void (*function)(Parameters...), Parameters... values) { function(values...); }
  };
  InOrder{kernel, *static_cast<Parameters*>(*arguments++)...};
}

}  // namespace stand_in

#define STAND_IN_ENTRY(...) \
  extern "C" void stand_in_entry(void* const* arguments) { stand_in::call(__VA_ARGS__, arguments); }
