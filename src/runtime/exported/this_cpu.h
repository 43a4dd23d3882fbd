// Which chip this is, and whether it has what a compiler was allowed to use.
#ifndef AUTOTUNE_RUNTIME_THIS_CPU_H
#define AUTOTUNE_RUNTIME_THIS_CPU_H

#include <stdbool.h>

// The name is as a log has it, less any little cores.
bool at_is_chip(const char* name);

// Of the compiler's macros, such as " __AVX2__ __FMA__ ", the first whose feature is missing; or null.
const char* at_lacking_feature(const char* macros);

#endif
