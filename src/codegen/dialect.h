// How CUDA and OpenCL spell the same things. The emitter reads this table and never asks which it has.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

namespace autotune {

struct Dialect {
  const char* entry;  // {0} is the name, {1} the threads and {2} any further launch bound
  const char* global;
  const char* shared;
  const char* shared_array;  // before its type
  const char* restrict;
  const char* barrier;
  const char* block;
  const char* thread;
  const char* wide_integer;
  const char* wide_unsigned;
  const char* infinity;
  const char* enable_float64;
  const char* helper;           // before a function that the kernel calls
  const char* make_vector;      // {0} is the lanes
  const char* function_suffix;  // for float, as in expf
  const char* unaligned_load;   // {0} is the lanes and {1} the address; null if there is none
  const char* unaligned_store;  // and {2} the value
  const char*
      range_check;  // whether the int {0} is from 0 to {1}; null to leave two comparisons to the compiler
  bool divides_exactly;  // on every device
  bool vector_arithmetic;
  int widest_vector;  // of floats, as a type
  bool moves_words;   // wider vectors and narrow elements move in aligned pieces, as `unsigned`s
  int64_t most_declared_shared_bytes;  // more must be asked for at the launch
  std::array<const char*, 2>
      conversions;  // define from_TYPE and to_TYPE, for float16 (with round_to_float16) and for bfloat16
};

inline constexpr Dialect kCuda{
    .entry = "extern \"C\" __global__ void __launch_bounds__({1}{2}) {0}",
    .global = "",
    .shared = "",
    .shared_array = "__shared__ __attribute__((aligned(16))) ",
    .restrict = "__restrict__",
    .barrier = "__syncthreads()",
    .block = "blockIdx.x",
    .thread = "threadIdx.x",
    .wide_integer = "long long",
    .wide_unsigned = "unsigned long long",
    .infinity = "__int_as_float(0x7f800000)",
    .enable_float64 = "",
    .helper = "static __device__ ",
    .make_vector = "make_float{0}",
    .function_suffix = "f",
    .unaligned_load = nullptr,
    .unaligned_store = nullptr,
    .range_check = "((unsigned){0} <= {1}u)",
    .divides_exactly = true,
    .vector_arithmetic = false,
    .widest_vector = 4,
    .moves_words = true,
    .most_declared_shared_bytes = 48 << 10,
    .conversions = {
        R"(static __device__ float from_float16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
static __device__ unsigned short to_float16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
static __device__ float round_to_float16(float value) { return from_float16(to_float16(value)); }
)",
        R"(static __device__ float from_bfloat16(unsigned short bits) { return __uint_as_float((unsigned)bits << 16); }
static __device__ unsigned short to_bfloat16(float value) {
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
)"}};

inline constexpr Dialect kOpenCl{
    .entry = "__kernel __attribute__((reqd_work_group_size({1}, 1, 1))) void {0}",
    .global = "__global ",
    .shared = "__local ",
    .shared_array = "__local __attribute__((aligned(64))) ",
    .restrict = "restrict",
    .barrier = "barrier(CLK_LOCAL_MEM_FENCE)",
    .block = "get_group_id(0)",
    .thread = "get_local_id(0)",
    .wide_integer = "long",
    .wide_unsigned = "ulong",
    .infinity = "INFINITY",
    .enable_float64 = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
    .helper = "",
    .make_vector = "(float{0})",
    .function_suffix = "",
    .unaligned_load = "vload{0}(0, {1})",
    .unaligned_store = "vstore{0}({2}, 0, {1})",
    .range_check = nullptr,
    .divides_exactly = false,
    .vector_arithmetic = true,
    .widest_vector = 16,
    .moves_words = false,
    .most_declared_shared_bytes = std::numeric_limits<int64_t>::max(),
    .conversions = {R"(float from_float16(ushort bits) { return vload_half(0, (const half*)&bits); }
ushort to_float16(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
}
// By arithmetic: with a vstore_half for each lane, PoCL takes half a minute to build a tile.
float round_to_float16(float value) {
  const uint bits = as_uint(value), size = bits & 0x7fffffff, power = bits & 0x7f800000;
  const float rounder = as_float(power < 0x38800000 ? 0x38800000 : power) * 8192;
  const float rounded = as_float(size) >= 65520 ? INFINITY : as_float(size) + rounder - rounder;
  return as_float(as_uint(rounded) | (bits & 0x80000000));
}
)",
                    R"(float from_bfloat16(ushort bits) { return as_float((uint)bits << 16); }
ushort to_bfloat16(float value) {
  const uint bits = as_uint(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
)"}};

}  // namespace autotune
