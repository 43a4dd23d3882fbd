#include "runtime/processor.h"

#include <string.h>

#include "runtime/cpu_macros.h"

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

static const struct {
  const char* name;
  const char* isa;
  const char* macro;
} kCpuFeatures[] = {{"avxvnni", "avx2", " __AVXVNNI__ "},
                    {"avx512vnni", "avx512", " __AVX512VNNI__ "},
                    {"avx512bf16", "avx512", " __AVX512BF16__ "},
                    {"dotprod", "neon", " __ARM_FEATURE_DOTPROD "},
                    {"i8mm", "neon", " __ARM_FEATURE_MATMUL_INT8 "}};
enum { kCpuFeatureCount = sizeof kCpuFeatures / sizeof *kCpuFeatures };

const char* at_feature_name(int index) { return index < kCpuFeatureCount ? kCpuFeatures[index].name : NULL; }

// It keeps the answers, since under a hypervisor one question takes longer than a small kernel.
bool at_has_feature(const char* name) {
  enum { kUnknown, kLacking, kPresent };
  static int answers[kCpuFeatureCount];
  for (int i = 0; i < kCpuFeatureCount; ++i) {
    if (strcmp(name, kCpuFeatures[i].name) != 0) continue;
    int answer = __atomic_load_n(&answers[i], __ATOMIC_RELAXED);
    if (answer == kUnknown) {
      const bool has = at_can_run(kCpuFeatures[i].isa) && at_lacking_feature(kCpuFeatures[i].macro) == NULL;
      answer = has ? kPresent : kLacking;
      __atomic_store_n(&answers[i], answer, __ATOMIC_RELAXED);
    }
    return answer == kPresent;
  }
  return false;
}
