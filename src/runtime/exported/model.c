// Making an instance, on any kind of device. One that fails leaves nothing to hold the reason, so its thread
// holds that.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runtime/exported/model.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// A thread-local variable would make the library need the dynamic linker beside libc.
static pthread_once_t reason_once = PTHREAD_ONCE_INIT;
static pthread_key_t reason_key;
static bool has_reason_key;

static void make_reason_key(void) { has_reason_key = pthread_key_create(&reason_key, free) == 0; }

// Keys are few, and a program may load a library many times.
__attribute__((destructor)) static void delete_reason_key(void) {
  if (has_reason_key) pthread_key_delete(reason_key);
}

static char* kept_reason(void) {
  pthread_once(&reason_once, make_reason_key);
  return has_reason_key ? pthread_getspecific(reason_key) : NULL;
}

static void keep_reason(const char* reason) {
  free(kept_reason());
  if (has_reason_key) pthread_setspecific(reason_key, reason != NULL ? strdup(reason) : NULL);
}

autotune_status at_create(const at_plan* plan, const at_weights* weights, const autotune_options* options,
                          void** instance) {
  static const autotune_options usual = {0};
  void* made = NULL;
  const autotune_status status = at_make(plan, weights, options != NULL ? options : &usual, &made);
  keep_reason(status != AUTOTUNE_OK && made != NULL ? at_reason(made) : NULL);
  if (status != AUTOTUNE_OK) at_destroy(made);
  *instance = status == AUTOTUNE_OK ? made : NULL;
  return status;
}

autotune_status at_shapes(const at_plan* plan, const at_call* call, const int* rows, int count,
                          int64_t* found) {
  char complaint[kComplaintBytes];
  const autotune_status status = at_look_up(plan, call, rows, count, found, complaint);
  keep_reason(status == AUTOTUNE_BAD_SIZE ? complaint : NULL);
  return status;
}

const char* at_error_text(const void* instance) {
  const char* reason = instance != NULL ? at_reason(instance) : kept_reason();
  return reason != NULL ? reason : "";
}
