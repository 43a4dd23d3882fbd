// Which chip this is.
#ifndef AUTOTUNE_RUNTIME_THIS_CPU_H
#define AUTOTUNE_RUNTIME_THIS_CPU_H

#include <stdbool.h>

// The name is as a log has it, less any little cores.
bool at_is_chip(const char* name);

#endif
