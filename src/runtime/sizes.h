// The sizes of one call: checks them, and works out a plan's formulas.
#ifndef AUTOTUNE_RUNTIME_SIZES_H
#define AUTOTUNE_RUNTIME_SIZES_H

#include "runtime/tables.h"

enum { kComplaintBytes = 1024 };

typedef struct {
  const int64_t* sizes;   // in the plan's order, without those that are read from an input
  void* const* pointers;  // the caller's arrays
} at_call;

// Sets one value for each of the plan's formulas, of which the first are the sizes. With AUTOTUNE_BAD_SIZE,
// `complaint` says why, unless it is null.
autotune_status at_work_out(const at_plan* plan, const at_call* call, int64_t* values, char* complaint);
// The same, for only the values of these rows. It needs no arrays but those that give sizes.
autotune_status at_look_up(const at_plan* plan, const at_call* call, const int* rows, int count,
                           int64_t* found, char* complaint);

int64_t at_items_of(const at_launch* launch, const int64_t* values);
size_t at_bytes_of(const at_buffer* buffer, const int64_t* values);
// Whether the caller has given every input and output that is not empty in this call.
bool at_has_arrays(const at_plan* plan, void* const* pointers, const int64_t* values);

#endif
