// What the three back ends of the library of winners have in common.
#ifndef AUTOTUNE_RUNTIME_WINNER_PROGRAM_H
#define AUTOTUNE_RUNTIME_WINNER_PROGRAM_H

#include <stdbool.h>

#include "runtime/exported/winner_table.h"

// A back end's own program starts with this.
struct autotune_program {
  const autotune_winner* winner;
  void (*release)(autotune_program*);
  void** scratch;  // by argument; each is made when it is first needed
  void** bound;    // by argument, for the call in hand
};

typedef struct {
  const char* kernel;
  const autotune_size* sizes;
  int count;
  autotune_backend backend;
  const char* device;  // a GPU's name, or null for any
  bool takes_nearest;
} at_request;

// Sets the text of autotune_error, and returns null.
void* at_refuse(const char* format, ...) __attribute__((format(printf, 1, 2)));

const autotune_winner* at_choose(const at_request* request);
// Null if this CPU can run it.
const char* at_lacking_for(const autotune_winner* winner);

// Of `bytes` bytes, the rest of which are zero.
autotune_program* at_new_program(const autotune_winner* winner, autotune_backend backend, size_t bytes,
                                 void (*release)(autotune_program*));
// Fills in `bound`. `allocate` gives null if it fails.
bool at_bind_arguments(autotune_program* program, autotune_backend backend, const void* const* arguments,
                       int count, void* (*allocate)(autotune_program*, size_t bytes));

// Stores the function at `slot`. Drivers are loaded on demand, so a program needs only those that it uses.
bool at_find_function(void* library, const char* name, void* slot);

// For a driver's list of functions, where `library` and `api` are at hand.
#define AT_FIND(result, name, parameters) &&at_find_function(library, #name, (void*)&api->name)

#endif
