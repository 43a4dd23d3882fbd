// What the processor can run, and how it rounds.
#ifndef AUTOTUNE_RUNTIME_PROCESSOR_H
#define AUTOTUNE_RUNTIME_PROCESSOR_H

#include <stdbool.h>
#include <stdint.h>

// Whether both it and the operating system support "sse2", "avx2", "avx512" or "neon".
bool at_can_run(const char* isa);

// Of the calling thread. Kernels round to nearest, keep subnormals and never trap, whatever a host program
// has chosen for itself.
uint64_t at_use_default_float_mode(void);  // returns the mode to restore
void at_restore_float_mode(uint64_t mode);

#endif
