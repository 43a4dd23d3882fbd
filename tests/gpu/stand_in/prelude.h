// Makes CUDA source into host C++. It is compiled with every kernel, so it avoids the standard headers.
// Not here: warp shuffles and inline PTX.
#pragma once

#include "thread_state.h"

extern "C" {
stand_in::ThreadState stand_in_state;

float fabsf(float), sqrtf(float), expf(float), logf(float), tanhf(float), erff(float), sinf(float),
    cosf(float), floorf(float), ceilf(float), fminf(float, float), fmaxf(float, float), powf(float, float),
    fmaf(float, float, float), expm1f(float), log1pf(float), erfcf(float);
double fabs(double), sqrt(double), exp(double), log(double), tanh(double), erf(double), floor(double),
    ceil(double), pow(double, double), fma(double, double, double), expm1(double), log1p(double),
    erfc(double);
}

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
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

inline float2 make_float2(float x, float y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

inline void __syncthreads() { stand_in_state.barrier(); }
inline void __trap() { stand_in_state.trap(); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline auto __ldg(const auto* address) { return *address; }
inline auto min(auto a, auto b) { return b < a ? b : a; }
inline auto max(auto a, auto b) { return b > a ? b : a; }

// Threads take turns only at barriers.
inline auto atomicAdd(auto* address, auto value) {
  const auto old = *address;
  *address += value;
  return old;
}

namespace stand_in {

#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif

// As in cuLaunchKernel, each argument is given by its address.
template <typename... Parameters>
void call(void (*kernel)(Parameters...), void* const* arguments) {
  // Within braces, the order of evaluation is fixed.
  struct InOrder {
    InOrder(void (*function)(Parameters...), Parameters... values) { function(values...); }
  };
  InOrder{kernel, *static_cast<Parameters*>(*arguments++)...};
}

}  // namespace stand_in

inline float from_float16(unsigned short bits) { return __builtin_bit_cast(stand_in::Half, bits); }
inline unsigned short to_float16(float value) {
  return __builtin_bit_cast(unsigned short, static_cast<stand_in::Half>(value));
}
