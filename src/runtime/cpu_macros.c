#include "runtime/cpu_macros.h"

#if defined(__x86_64__)

// The registers that the operating system saves.
static unsigned saved_state(void) {
  enum { kHasXgetbv = 27 };
  unsigned low = 0;
  unsigned high = 0;
  if (cpuid_register(1, 0, kEcx) >> kHasXgetbv & 1) __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

// Not by __builtin_cpu_supports, since each compiler knows other names.
const char* at_lacking_feature(const char* macros) {
  enum { kYmm = 0x6, kZmm = 0xe6, kTiles = 0x60000, kApx = 0x80000 };
  static const struct {
    unsigned leaf, subleaf;
    int which;
    unsigned state;
    const char* by_bit[32];
  } kFeatures[] = {
      // clang-format off
      {1, 0, kEcx, 0, {[0] = "__SSE3__", [1] = "__PCLMUL__", [9] = "__SSSE3__", [19] = "__SSE4_1__",
                       [20] = "__SSE4_2__", [22] = "__MOVBE__", [23] = "__POPCNT__", [25] = "__AES__"}},
      {1, 0, kEcx, kYmm, {[12] = "__FMA__", [28] = "__AVX__", [29] = "__F16C__"}},
      {7, 0, kEbx, 0, {[3] = "__BMI__", [8] = "__BMI2__", [19] = "__ADX__", [29] = "__SHA__"}},
      {7, 0, kEbx, kYmm, {[5] = "__AVX2__"}},
      {7, 0, kEbx, kZmm, {[16] = "__AVX512F__", [17] = "__AVX512DQ__", [21] = "__AVX512IFMA__",
                          [27] = "__AVX512ER__", [28] = "__AVX512CD__", [30] = "__AVX512BW__",
                          [31] = "__AVX512VL__"}},
      {7, 0, kEcx, 0, {[8] = "__GFNI__", [9] = "__VAES__", [10] = "__VPCLMULQDQ__"}},
      {7, 0, kEcx, kZmm, {[1] = "__AVX512VBMI__", [6] = "__AVX512VBMI2__", [11] = "__AVX512VNNI__",
                          [12] = "__AVX512BITALG__", [14] = "__AVX512VPOPCNTDQ__"}},
      {7, 0, kEdx, kZmm, {[8] = "__AVX512VP2INTERSECT__", [23] = "__AVX512FP16__"}},
      {7, 0, kEdx, kTiles, {[22] = "__AMX_BF16__", [24] = "__AMX_TILE__", [25] = "__AMX_INT8__"}},
      {7, 1, kEax, kYmm, {[4] = "__AVXVNNI__", [5] = "__AVX512BF16__", [23] = "__AVXIFMA__"}},
      {7, 1, kEdx, kYmm, {[4] = "__AVXVNNIINT8__", [5] = "__AVXNECONVERT__", [10] = "__AVXVNNIINT16__"}},
      {7, 1, kEdx, kApx, {[21] = "__APX_F__"}},
      {0x80000001, 0, kEcx, 0, {[5] = "__LZCNT__", [6] = "__SSE4A__", [11] = "__XOP__", [16] = "__FMA4__",
                                [21] = "__TBM__"}},
      // clang-format on
  };
  const unsigned state = saved_state();
  for (size_t i = 0; i < sizeof kFeatures / sizeof *kFeatures; ++i) {
    const unsigned bits = (state & kFeatures[i].state) == kFeatures[i].state
                              ? cpuid_register(kFeatures[i].leaf, kFeatures[i].subleaf, kFeatures[i].which)
                              : 0;
    for (int bit = 0; bit < 32; ++bit) {
      const char* macro = kFeatures[i].by_bit[bit];
      if (macro != NULL && (bits >> bit & 1) == 0 && has_word(macros, macro)) return macro;
    }
  }
  return NULL;
}

#else

#include <sys/auxv.h>

const char* at_lacking_feature(const char* macros) {
  // The bits from 32 on are those of AT_HWCAP2.
  static const char* const kByBit[64] = {[3] = "__ARM_FEATURE_AES",
                                         [6] = "__ARM_FEATURE_SHA2",
                                         [7] = "__ARM_FEATURE_CRC32",
                                         [8] = "__ARM_FEATURE_ATOMICS",
                                         [9] = "__ARM_FEATURE_FP16_SCALAR_ARITHMETIC",
                                         [10] = "__ARM_FEATURE_FP16_VECTOR_ARITHMETIC",
                                         [12] = "__ARM_FEATURE_QRDMX",
                                         [14] = "__ARM_FEATURE_COMPLEX",
                                         [15] = "__ARM_FEATURE_RCPC",
                                         [17] = "__ARM_FEATURE_SHA3",
                                         [20] = "__ARM_FEATURE_DOTPROD",
                                         [22] = "__ARM_FEATURE_SVE",
                                         [23] = "__ARM_FEATURE_FP16_FML",
                                         [33] = "__ARM_FEATURE_SVE2",
                                         [45] = "__ARM_FEATURE_MATMUL_INT8",
                                         [46] = "__ARM_FEATURE_BF16_VECTOR_ARITHMETIC"};
  const unsigned long bits = (getauxval(AT_HWCAP) & 0xffffffff) | getauxval(AT_HWCAP2) << 32;
  for (int bit = 0; bit < 64; ++bit) {
    if (kByBit[bit] != NULL && (bits >> bit & 1) == 0 && has_word(macros, kByBit[bit])) return kByBit[bit];
  }
  return NULL;
}

#endif
