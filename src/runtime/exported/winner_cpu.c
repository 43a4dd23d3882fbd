// A CPU's winner is a module, built and loaded as in its trial. So no two share a symbol, and nothing of one
// runs, not even a constructor, on a CPU that lacks its instructions.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <fenv.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/exported/winner_program.h"
#include "runtime/tables.h"

typedef struct {
  autotune_program program;
  void (*entry)(void* const* arguments);
} at_cpu_program;

const autotune_winner* autotune_choose(const char* kernel, const autotune_size* sizes, int count) {
  return at_choose(&(at_request){kernel, sizes, count, AUTOTUNE_CPU, NULL, false});
}

const autotune_winner* autotune_choose_nearest(const char* kernel, const autotune_size* sizes, int count) {
  return at_choose(&(at_request){kernel, sizes, count, AUTOTUNE_CPU, NULL, true});
}

static char own_folder[PATH_MAX];

// At once, as the path may be relative and the program may change its directory.
__attribute__((constructor)) static void find_own_folder(void) {
  Dl_info own;
  if (dladdr(own_folder, &own) != 0 && realpath(own.dli_fname, own_folder) != NULL)
    *strrchr(own_folder, '/') = '\0';
}

// It is never closed, since threads that it leaves, as OpenMP does, still need their code.
static void* open_module(const autotune_winner* winner) {
  const char* lacking = at_lacking_for(winner);
  if (lacking != NULL) return at_refuse("%s needs %s, which this CPU lacks", winner->name, lacking);
  char path[PATH_MAX + NAME_MAX + 1];
  snprintf(path, sizeof path, "%s/%s", own_folder, winner->details->module);
  fenv_t mode;  // loading code that was built with -ffast-math would turn subnormals off for the caller
  fegetenv(&mode);
  void* module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  fesetenv(&mode);
  return module != NULL ? module : at_refuse("%s cannot be loaded: %s", winner->name, dlerror());
}

static void* allocate_on_cpu(autotune_program* program, size_t bytes) {
  (void)program;
  return at_allocate(bytes);
}

static void release_on_cpu(autotune_program* program) {
  for (int i = 0; i < program->winner->argument_count; ++i) free(program->scratch[i]);
}

autotune_program* autotune_load(const autotune_winner* winner) {
  autotune_program* program = at_new_program(winner, AUTOTUNE_CPU, sizeof(at_cpu_program), release_on_cpu);
  void* module = program != NULL ? open_module(winner) : NULL;
  if (module != NULL && at_find_function(module, at_module_entry, (void*)&((at_cpu_program*)program)->entry))
    return program;
  autotune_release(program);
  return NULL;
}

int autotune_call(autotune_program* program, const void* const* arguments, int count) {
  if (!at_bind_arguments(program, AUTOTUNE_CPU, arguments, count, allocate_on_cpu)) return -1;
  ((at_cpu_program*)program)->entry(program->bound);
  return 0;
}
