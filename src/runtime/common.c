// What a plan needs on every kind of device.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdlib.h>
#include <sys/mman.h>

#include "runtime/tables.h"

enum { kHugePage = 2 << 20, kLeastForHugePages = 512 << 10, kCacheLine = 64 };

// Kernels were tuned in huge pages.
void* at_allocate(size_t bytes) {
  const size_t unit = bytes >= kLeastForHugePages ? kHugePage : kCacheLine;
  const size_t rounded = (bytes + kCacheLine + unit - 1) / unit * unit;
  void* memory = NULL;
  if (posix_memalign(&memory, unit, rounded) != 0) return NULL;
  if (unit == kHugePage) madvise(memory, rounded, MADV_HUGEPAGE);
  return memory;
}

const char* at_status_text(autotune_status status) {
  if (status == AUTOTUNE_BAD_SIZE) return "a size is outside its range, or the sizes do not go together";
  switch (status) {
    case AUTOTUNE_OK: return "no error";
    case AUTOTUNE_BAD_ARGUMENT: return "a pointer is null or unsuitable, or an option is out of range";
    // These words stay: export/file_kinds.cpp knows a library of any version by them.
    case AUTOTUNE_OUT_OF_RESOURCES: return "there is not enough memory, or no thread can be started";
    case AUTOTUNE_UNSUPPORTED:
      return "the code was built for an instruction set, a GPU or a driver that this machine lacks";
    case AUTOTUNE_NO_WEIGHTS: return "the file of weights cannot be read";
    case AUTOTUNE_WRONG_WEIGHTS:
      return "the file of weights is cut short or damaged, or is from another build";
    case AUTOTUNE_NO_DEVICE: return "there is no driver, or no device of that number";
    case AUTOTUNE_DEVICE_FAILED: return "the device's driver reported an error";
    case AUTOTUNE_BAD_INPUT:
      return "an index or a constant is out of range, or an integer is divided by zero";
  }
  return "unknown status";
}
