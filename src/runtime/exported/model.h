// What the functions of a model's library call: an instance whose weights come from a file. A library has
// cpu_model.c or gpu_model.c.
#ifndef AUTOTUNE_RUNTIME_MODEL_H
#define AUTOTUNE_RUNTIME_MODEL_H

#include "runtime/sizes.h"

typedef struct {
  const char* usual_name;  // of the file beside the library
  uint64_t checksum;
} at_weights;

autotune_status at_read_weights(const at_weights* weights, const char* path, void* packed, size_t bytes);

// `options` may be null. On failure, so is `*instance`.
autotune_status at_create(const at_plan* plan, const at_weights* weights, const autotune_options* options,
                          void** instance);
// What more there is to say of the instance's last call, or with null, of this thread's last at_create or
// at_shapes.
const char* at_error_text(const void* instance);
// As at_look_up.
autotune_status at_shapes(const at_plan* plan, const at_call* call, const int* rows, int count,
                          int64_t* found);

// The rest depend on the device. Whatever the first returns, `instance` is to be destroyed.
autotune_status at_make(const at_plan* plan, const at_weights* weights, const autotune_options* options,
                        void** instance);
autotune_status at_run(void* instance, const at_call* call);
autotune_status at_clear_states(void* instance);
// Why its last call failed, or null.
const char* at_reason(const void* instance);
void at_destroy(void* instance);

#endif
