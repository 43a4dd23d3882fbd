#include "runtime/exported/winner_program.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// There is room for the start of a compiler's log.
static _Thread_local char last_error[4096];

const char* autotune_error(void) { return last_error; }

void* at_refuse(const char* format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(last_error, sizeof last_error, format, values);
  va_end(values);
  return NULL;
}

// A null winner or program comes from an earlier failure, whose message says more than ours would.
static bool is_for_backend(const autotune_winner* winner, autotune_backend backend) {
  static const char* const kNames[] = {"a CPU", "OpenCL", "CUDA"};
  if (winner != NULL && winner->backend != backend)
    at_refuse("%s is for %s, and this function for %s", winner->name, kNames[winner->backend],
              kNames[backend]);
  return winner != NULL && winner->backend == backend;
}

autotune_program* at_new_program(const autotune_winner* winner, autotune_backend backend, size_t bytes,
                                 void (*release)(autotune_program*)) {
  if (!is_for_backend(winner, backend)) return NULL;
  autotune_program* program = calloc(1, bytes);
  void** pointers = (void**)calloc(2 * (size_t)winner->argument_count, sizeof(void*));
  if (program == NULL || pointers == NULL) {
    free(program);
    free((void*)pointers);
    return at_refuse("%s: out of memory", winner->name);
  }
  *program = (autotune_program){winner, release, pointers, pointers + winner->argument_count};
  return program;
}

void autotune_release(autotune_program* program) {
  if (program == NULL) return;
  program->release(program);
  free((void*)program->scratch);
  free(program);
}

bool at_bind_arguments(autotune_program* program, autotune_backend backend, const void* const* arguments,
                       int count, void* (*allocate)(autotune_program*, size_t bytes)) {
  if (program == NULL || !is_for_backend(program->winner, backend)) return false;
  const autotune_winner* winner = program->winner;
  if (count != winner->argument_count)
    return at_refuse("%s has %d arguments, and was given %d", winner->name, winner->argument_count, count);
  for (int i = 0; i < count; ++i) {
    const autotune_argument* argument = &winner->arguments[i];
    program->bound[i] = (void*)(arguments[i] != NULL ? arguments[i] : argument->value);
    if (arguments[i] != NULL) continue;
    if (!argument->is_optional) return at_refuse("%s: the argument %s is null", winner->name, argument->name);
    if (argument->role != AUTOTUNE_SCRATCH) continue;
    if (program->scratch[i] == NULL) program->scratch[i] = allocate(program, argument->bytes);
    if (program->scratch[i] == NULL)
      return at_refuse("%s: no memory for the %zu bytes of %s", winner->name, argument->bytes,
                       argument->name);
    program->bound[i] = program->scratch[i];
  }
  return true;
}

bool at_find_function(void* library, const char* name, void* slot) {
  void* function = dlsym(library, name);
  memcpy(slot, (const void*)&function, sizeof function);
  return function != NULL || at_refuse("%s", dlerror());
}
