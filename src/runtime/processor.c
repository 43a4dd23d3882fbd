#include "runtime/processor.h"

#include <string.h>

#if defined(__x86_64__)

bool at_can_run(const char* isa) {
  __builtin_cpu_init();
  // Code for AVX2 also shifts with BMI2, which a hypervisor may hide by itself.
  const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  if (strcmp(isa, "avx2") == 0) return avx2;
  if (strcmp(isa, "avx512") != 0) return strcmp(isa, "sse2") == 0;
  return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
}

uint64_t at_use_default_float_mode(void) {
  enum { kFlags = 0x3f, kAllExceptionsMasked = 0x1f80 };
  const unsigned before = __builtin_ia32_stmxcsr();
  if ((before & ~(unsigned)kFlags) != kAllExceptionsMasked) __builtin_ia32_ldmxcsr(kAllExceptionsMasked);
  return before;
}

void at_restore_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }

#elif defined(__aarch64__)

bool at_can_run(const char* isa) { return strcmp(isa, "neon") == 0; }

uint64_t at_use_default_float_mode(void) {
  uint64_t before = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(before));
  at_restore_float_mode(0);
  return before;
}

void at_restore_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

#else
#error "autotune runs on x86-64 and AArch64"
#endif
