// Reads a library's file of weights.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runtime/exported/weights.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/exported/model.h"

// Where this library was loaded from, learnt before the program can change its folder.
static char own_folder[4096];

__attribute__((constructor)) static void find_own_folder(void) {
  Dl_info library;
  char* path = dladdr(own_folder, &library) != 0 ? realpath(library.dli_fname, NULL) : NULL;
  if (path != NULL)
    snprintf(own_folder, sizeof own_folder, "%.*s", (int)(strrchr(path, '/') + 1 - path), path);
  free(path);
}

autotune_status at_read_weights(const at_weights* weights, const char* path, void* packed, size_t bytes) {
  char beside[sizeof own_folder + 256];
  snprintf(beside, sizeof beside, "%s%s", own_folder, weights->usual_name);
  FILE* file = fopen(path != NULL ? path : beside, "rbe");
  if (file == NULL) return AUTOTUNE_NO_WEIGHTS;
  char magic[kWeightsMagicBytes];
  const bool is_right = fread(magic, sizeof magic, 1, file) == 1 &&
                        memcmp(magic, AT_WEIGHTS_MAGIC, sizeof magic) == 0 &&
                        fread(packed, 1, bytes, file) == bytes && fgetc(file) == EOF &&
                        at_checksum(packed, bytes) == weights->checksum;
  fclose(file);
  return is_right ? AUTOTUNE_OK : AUTOTUNE_WRONG_WEIGHTS;
}
