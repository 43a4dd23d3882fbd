// What exported libraries need on every kind of device.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/exported/tables.h"
#include "runtime/exported/weights.h"

enum { kHugePage = 2 << 20, kCacheLine = 64 };

// Kernels were tuned in huge pages.
void* at_allocate(size_t bytes) {
  void* memory = NULL;
  if (posix_memalign(&memory, bytes >= kHugePage ? kHugePage : kCacheLine, bytes + kCacheLine) != 0)
    return NULL;
  if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

// Where this library was loaded from, learnt before the program can change its folder.
static char own_folder[4096];

__attribute__((constructor)) static void find_own_folder(void) {
  Dl_info library;
  char* path = dladdr(own_folder, &library) != 0 ? realpath(library.dli_fname, NULL) : NULL;
  if (path != NULL)
    snprintf(own_folder, sizeof own_folder, "%.*s", (int)(strrchr(path, '/') + 1 - path), path);
  free(path);
}

autotune_status at_read_weights(const at_plan* plan, const char* path, const char* usual_name,
                                uint64_t checksum, void** packed) {
  char beside[sizeof own_folder + 256];
  snprintf(beside, sizeof beside, "%s%s", own_folder, usual_name);
  FILE* file = fopen(path != NULL ? path : beside, "rbe");
  if (file == NULL) return AUTOTUNE_NO_WEIGHTS;
  char magic[kWeightsMagicBytes];
  *packed = at_allocate(plan->packed_bytes);
  const int is_right = *packed != NULL && fread(magic, sizeof magic, 1, file) == 1 &&
                       memcmp(magic, AT_WEIGHTS_MAGIC, sizeof magic) == 0 &&
                       fread(*packed, 1, plan->packed_bytes, file) == plan->packed_bytes &&
                       fgetc(file) == EOF && at_checksum(*packed, plan->packed_bytes) == checksum;
  fclose(file);
  return *packed == NULL ? AUTOTUNE_OUT_OF_RESOURCES : is_right ? AUTOTUNE_OK : AUTOTUNE_WRONG_WEIGHTS;
}

const char* at_status_text(autotune_status status) {
  switch (status) {
    case AUTOTUNE_OK: return "no error";
    case AUTOTUNE_BAD_ARGUMENT: return "a pointer is null, or an option is out of range";
    case AUTOTUNE_OUT_OF_RESOURCES: return "there is not enough memory, or no thread can be started";
    case AUTOTUNE_UNSUPPORTED:
      return "the code was built for an instruction set or a GPU that this machine lacks";
    case AUTOTUNE_NO_WEIGHTS: return "the file of weights cannot be read";
    case AUTOTUNE_WRONG_WEIGHTS:
      return "the file of weights is cut short or damaged, or is from another build";
    case AUTOTUNE_NO_DEVICE: return "there is no driver, or no device of that number";
    case AUTOTUNE_DEVICE_FAILED: return "the device's driver reported an error";
  }
  return "unknown status";
}
