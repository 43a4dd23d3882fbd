// model.h on a CPU.
#include <stdlib.h>

#include "runtime/cpu.h"
#include "runtime/exported/model.h"

autotune_status at_make(const at_plan* plan, const at_weights* weights, const autotune_options* options,
                        void** instance) {
  at_cpu_instance* made = NULL;
  const autotune_status status = at_cpu_create(plan, options, &made);
  *instance = made;
  if (status != AUTOTUNE_OK) return status;
  return at_read_weights(weights, options->weights, made->packed, plan->packed_bytes);
}

autotune_status at_run(void* instance, const at_call* call) { return at_cpu_run(instance, call); }

autotune_status at_clear_states(void* instance) {
  at_cpu_clear_states(instance);
  return AUTOTUNE_OK;
}

const char* at_reason(const void* instance) { return ((const at_cpu_instance*)instance)->refusal; }

void at_destroy(void* instance) { at_cpu_destroy(instance); }
