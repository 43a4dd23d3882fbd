#include "worker/evict.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace autotune {

#if defined(__x86_64__)

namespace {

constexpr size_t kLineBytes = 64;

bool has_clflushopt() {
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid_count(7, 0, &unused, &features, &unused, &unused) != 0 &&
         (features & bit_CLFLUSHOPT) != 0;
}

}  // namespace

void evict_from_caches(std::span<std::byte> memory) {
  static const bool overlapping = has_clflushopt();  // plain CLFLUSH waits for each line in turn
  for (size_t at = 0; at < memory.size(); at += kLineBytes) {
    if (overlapping) {  // NOLINT(bugprone-branch-clone): it does not read assembly
      asm volatile("clflushopt %0" : : "m"(memory[at]));
    } else {
      asm volatile("clflush %0" : : "m"(memory[at]));
    }
  }
  asm volatile("mfence" : : : "memory");
}

#else

void evict_from_caches(std::span<std::byte> memory) {
  size_t cache_type = 0;
  asm volatile("mrs %0, ctr_el0" : "=r"(cache_type));
  const size_t line_bytes = size_t{4} << (cache_type >> 16 & 0xf);
  for (size_t at = 0; at < memory.size(); at += line_bytes) asm volatile("dc civac, %0" : : "r"(&memory[at]));
  asm volatile("dsb ish" : : : "memory");
}

#endif

}  // namespace autotune
