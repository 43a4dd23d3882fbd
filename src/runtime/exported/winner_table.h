// What the table of winners, which `best --emit` writes, shares with the code that reads it.
#ifndef AUTOTUNE_RUNTIME_WINNER_TABLE_H
#define AUTOTUNE_RUNTIME_WINNER_TABLE_H

#include "runtime/exported/winners.h"

struct autotune_details {
  int variant;  // the same for tasks that differ only in their knobs and their sizes
  // On a CPU.
  const char* module;  // the file, beside this library
  const char* chip;
  const char* isa;
  const char* macros;  // that its flags make the compiler define, with a space on both sides of each
  // In CUDA.
  int architecture;
  const char* const* nvrtc_flags;  // the first names the architecture, and the last is null
};

// The headers that NVRTC lacks.
typedef struct {
  int count;
  const char* const* names;
  const char* const* texts;
} at_headers;

extern const int at_winner_count;
extern const autotune_winner at_winners[];
extern const char at_module_entry[];
extern const at_headers at_cuda_headers;

#endif
