// model.h on a GPU.
#include <stdlib.h>

#include "runtime/exported/model.h"
#include "runtime/gpu.h"

autotune_status at_make(const at_plan* plan, const at_weights* weights, const autotune_options* options,
                        void** instance) {
  at_gpu_instance* made = NULL;
  autotune_status status = at_gpu_create(plan, options, NULL, &made);
  *instance = made;
  if (status != AUTOTUNE_OK) return status;
  void* packed = at_allocate(plan->packed_bytes);
  if (packed == NULL) return AUTOTUNE_OUT_OF_RESOURCES;
  status = at_read_weights(weights, options->weights, packed, plan->packed_bytes);
  if (status == AUTOTUNE_OK) status = at_gpu_load(made, packed);
  free(packed);
  return status;
}

autotune_status at_run(void* instance, const at_call* call) { return at_gpu_run(instance, call); }

autotune_status at_clear_states(void* instance) { return at_gpu_clear_states(instance); }

const char* at_reason(const void* instance) {
  const at_gpu_instance* own = instance;
  return own->refusal != NULL || own->gpu == NULL ? own->refusal : own->gpu->explanation;
}

void at_destroy(void* instance) { at_gpu_destroy(instance); }
