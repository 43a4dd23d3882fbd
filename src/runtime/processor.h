// What the processor can run, and how it rounds.
#ifndef AUTOTUNE_RUNTIME_PROCESSOR_H
#define AUTOTUNE_RUNTIME_PROCESSOR_H

#include <stdbool.h>
#include <stdint.h>

// Whether both it and the operating system support "sse2", "avx2", "avx512" or "neon".
bool at_can_run(const char* isa);

// What a CPU may have beyond those, by LLVM's names, such as "avx512vnni". Null past the last.
const char* at_feature_name(int index);
bool at_has_feature(const char* name);

// Of the calling thread. Kernels round to nearest, keep subnormals and never trap, whatever a host program
// has chosen for itself.
uint64_t at_use_default_float_mode(void);  // returns the mode to restore
void at_restore_float_mode(uint64_t mode);

#endif
