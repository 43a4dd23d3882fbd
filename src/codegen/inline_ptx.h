// The instructions that CUDA C++ has no words for, each wrapped in a function.
//
// NVRTC alone has no cuda_fp16.h, so 16-bit floats travel in pairs as `unsigned`. A kernel's source gets only
// those that it calls, since a card refuses the instructions of later ones.
#pragma once

#include <string_view>

namespace autotune {

struct InlinePtx {
  std::string_view name;  // of the function
  int architecture;       // the first that has it
  std::string_view source;
};

inline constexpr InlinePtx kInlinePtx[] = {
    {"copy_async_4", 80,
     R"(static __device__ __forceinline__ void copy_async_4(void* to, const void* from, bool is_there) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;"
               :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"(is_there ? 4 : 0) : "memory");
}
)"},
    {"copy_async_8", 80,
     R"(static __device__ __forceinline__ void copy_async_8(void* to, const void* from, bool is_there) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;"
               :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"(is_there ? 8 : 0) : "memory");
}
)"},
    {"copy_async_16", 80,
     R"(static __device__ __forceinline__ void copy_async_16(void* to, const void* from, bool is_there) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"(is_there ? 16 : 0) : "memory");
}
)"},
    {"commit_copies", 80,
     R"(static __device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}
)"},
    {"wait_for_copies", 80,
     R"(template <int kPending>
static __device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" :: "n"(kPending) : "memory");
}
)"},
    {"load_fragments", 75,
     R"(static __device__ __forceinline__ void load_fragments(
    unsigned& w0, unsigned& w1, unsigned& w2, unsigned& w3, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(w0), "=r"(w1), "=r"(w2), "=r"(w3) : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
}
)"},
    {"load_transposed_fragments", 75,
     R"(static __device__ __forceinline__ void load_transposed_fragments(
    unsigned& w0, unsigned& w1, unsigned& w2, unsigned& w3, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(w0), "=r"(w1), "=r"(w2), "=r"(w3) : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
}
)"},
    {"mma_float16_k8", 75,
     R"(static __device__ __forceinline__ void mma_float16_k8(
    float& c0, float& c1, float& c2, float& c3, unsigned a0, unsigned a1, unsigned b0) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a0), "r"(a1), "r"(b0));
}
)"},
    {"mma_float16_k16", 80,
     R"(static __device__ __forceinline__ void mma_float16_k16(float& c0, float& c1, float& c2, float& c3,
    unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
)"},
    {"mma_bfloat16_k16", 80,
     R"(static __device__ __forceinline__ void mma_bfloat16_k16(float& c0, float& c1, float& c2, float& c3,
    unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
)"},
    {"mma_tf32_k8", 80,
     R"(static __device__ __forceinline__ void mma_tf32_k8(float& c0, float& c1, float& c2, float& c3,
    unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
)"},
    {"mma_uint8_int8_k32", 80,
     R"(static __device__ __forceinline__ void mma_uint8_int8_k32(int& c0, int& c1, int& c2, int& c3,
    unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(c0), "+r"(c1), "+r"(c2), "+r"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
)"},
    {"mma_int8_uint8_k32", 80,
     R"(static __device__ __forceinline__ void mma_int8_uint8_k32(int& c0, int& c1, int& c2, int& c3,
    unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(c0), "+r"(c1), "+r"(c2), "+r"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
)"},
    {"mma_int8_int8_k32", 80,
     R"(static __device__ __forceinline__ void mma_int8_int8_k32(int& c0, int& c1, int& c2, int& c3,
    unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(c0), "+r"(c1), "+r"(c2), "+r"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
)"},
    {"mma_uint8_uint8_k32", 80,
     R"(static __device__ __forceinline__ void mma_uint8_uint8_k32(int& c0, int& c1, int& c2, int& c3,
    unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(c0), "+r"(c1), "+r"(c2), "+r"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
)"},
    {"dp4a_uint8_int8", 61,
     R"(static __device__ __forceinline__ int dp4a_uint8_int8(unsigned a, unsigned b, int c) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}
)"},
    {"dp4a_int8_int8", 61,
     R"(static __device__ __forceinline__ int dp4a_int8_int8(unsigned a, unsigned b, int c) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}
)"},
    {"dp4a_uint8_uint8", 61,
     R"(static __device__ __forceinline__ int dp4a_uint8_uint8(unsigned a, unsigned b, int c) {
  asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}
)"},
    {"round_to_tf32", 80,
     R"(static __device__ __forceinline__ unsigned round_to_tf32(unsigned word) {
  unsigned rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(word)));
  return rounded;
}
)"},
    {"pack_bfloat16", 80,
     R"(static __device__ __forceinline__ unsigned pack_bfloat16(float low, float high) {
  unsigned word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}
)"}};

}  // namespace autotune
