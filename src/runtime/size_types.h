/* What the libraries for ranges of sizes have in common. */
#ifndef AUTOTUNE_SIZE_TYPES_1
#define AUTOTUNE_SIZE_TYPES_1

#include <stdint.h>

/* A size is outside its range, or the sizes do not go together. Nothing has been written. It is no
   enumerator, as the header of a library for fixed shapes may have come first. */
#define AUTOTUNE_BAD_SIZE ((autotune_status)9)

/* Both ends are included. */
typedef struct {
  const char* name;
  int64_t least;
  int64_t most;
} autotune_range;

#endif
