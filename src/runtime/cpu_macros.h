// Which of the features that a C compiler's macros stand for this CPU has, with the system's support.
#ifndef AUTOTUNE_RUNTIME_CPU_MACROS_H
#define AUTOTUNE_RUNTIME_CPU_MACROS_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

// The first of the macros, as in " __AVX2__ __FMA__ ", whose feature it lacks; null if none.
const char* at_lacking_feature(const char* macros);

static inline bool has_word(const char* words, const char* word) {
  char spaced[64];
  snprintf(spaced, sizeof spaced, " %s ", word);
  return strstr(words, spaced) != NULL;
}

#if defined(__x86_64__)

#include <cpuid.h>

enum { kEax, kEbx, kEcx, kEdx };

// 0 if there is no such leaf.
static inline unsigned cpuid_register(unsigned leaf, unsigned subleaf, int which) {
  unsigned registers[4] = {0};
  __get_cpuid_count(leaf, subleaf, &registers[kEax], &registers[kEbx], &registers[kEcx], &registers[kEdx]);
  return registers[which];
}

#endif

#endif
