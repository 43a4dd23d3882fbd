// Runs a whole model on a GPU. The caller's arrays are in the host's memory, and are copied in and out.
#include "runtime/exported/gpu.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

struct at_instance {
  const at_plan* plan;
  at_gpu* gpu;
  int is_open;
  at_memory* memory;       // by buffer
  at_memory* arguments;    // as the plan lists them
  at_gpu_kernel* kernels;  // by launch; only the first with its code has the module
};

// A driver that has been woken does not work in a forked child, and may wait for ever for its lost threads.
static int owns_driver(void) {
  static _Atomic pid_t owner;
  pid_t first = 0;
  return atomic_compare_exchange_strong(&owner, &first, getpid()) || first == getpid();
}

static int launch_some(const at_instance* instance, int first, int end) {
  for (int i = first; i < end; ++i) {
    const at_launch* launch = &instance->plan->launches[i];
    if (at_gpu_launch(instance->gpu, instance->kernels[i], launch,
                      &instance->arguments[launch->first_argument]) != 0)
      return 1;
  }
  return 0;
}

static autotune_status load(at_instance* instance, const char* packed) {
  const at_plan* plan = instance->plan;
  for (int i = 0; i < plan->buffer_count; ++i) {
    const at_buffer* buffer = &plan->buffers[i];
    if (buffer->bytes == 0) continue;
    if (at_gpu_allocate(instance->gpu, buffer->bytes, &instance->memory[i]) != 0)
      return AUTOTUNE_OUT_OF_RESOURCES;
    if (buffer->home == AT_PACKED &&
        at_gpu_write(instance->gpu, instance->memory[i], packed + buffer->place, buffer->bytes) != 0)
      return AUTOTUNE_DEVICE_FAILED;
  }
  for (int i = 0; i < plan->argument_count; ++i)
    instance->arguments[i] = instance->memory[plan->arguments[i]];
  for (int i = 0; i < plan->launch_count; ++i) {
    int first = 0;
    while (plan->launches[first].code != plan->launches[i].code) ++first;
    if (first == i && at_gpu_load(instance->gpu, plan->launches[i].code, &instance->kernels[i]) != 0)
      return AUTOTUNE_UNSUPPORTED;
    instance->kernels[i].entry = instance->kernels[first].entry;
  }
  return launch_some(instance, 0, plan->setup_count) == 0 ? AUTOTUNE_OK : AUTOTUNE_DEVICE_FAILED;
}

autotune_status at_create(const at_plan* plan, const char* weights_name, uint64_t weights_checksum,
                          const autotune_options* options, at_instance** instance) {
  at_instance* made = *instance = calloc(1, sizeof *made);
  if (made == NULL) return AUTOTUNE_OUT_OF_RESOURCES;
  made->plan = plan;
  made->memory = calloc((size_t)plan->buffer_count + 1, sizeof *made->memory);
  made->arguments = calloc((size_t)plan->argument_count + 1, sizeof *made->arguments);
  made->kernels = calloc((size_t)plan->launch_count + 1, sizeof *made->kernels);
  if (made->memory == NULL || made->arguments == NULL || made->kernels == NULL)
    return AUTOTUNE_OUT_OF_RESOURCES;
  if (!owns_driver()) return AUTOTUNE_DEVICE_FAILED;
  autotune_status status = at_gpu_open(options, &made->gpu);
  if (status != AUTOTUNE_OK) return status;
  if (at_gpu_enter(made->gpu) != 0) return AUTOTUNE_DEVICE_FAILED;
  made->is_open = 1;
  void* packed = NULL;
  status = at_read_weights(plan, options->weights, weights_name, weights_checksum, &packed);
  if (status == AUTOTUNE_OK) status = load(made, packed);
  if (at_gpu_leave(made->gpu) != 0 && status == AUTOTUNE_OK) status = AUTOTUNE_DEVICE_FAILED;
  free(packed);
  return status;
}

static int copy_all(const at_instance* instance, at_home home, void* const* pointers) {
  int failed = 0;
  for (int i = 0; i < instance->plan->buffer_count && !failed; ++i) {
    const at_buffer* buffer = &instance->plan->buffers[i];
    if (buffer->home != home) continue;
    failed = home == AT_INPUT
                 ? at_gpu_write(instance->gpu, instance->memory[i], pointers[buffer->place], buffer->bytes)
                 : at_gpu_read(instance->gpu, pointers[buffer->place], instance->memory[i], buffer->bytes);
  }
  return failed;
}

autotune_status at_run(at_instance* instance, void* const* pointers) {
  const at_plan* plan = instance->plan;
  for (int i = 0; i < plan->buffer_count; ++i) {
    const at_buffer* buffer = &plan->buffers[i];
    if ((buffer->home == AT_INPUT || buffer->home == AT_OUTPUT) && pointers[buffer->place] == NULL)
      return AUTOTUNE_BAD_ARGUMENT;
  }
  if (!owns_driver() || at_gpu_enter(instance->gpu) != 0) return AUTOTUNE_DEVICE_FAILED;
  const int failed = copy_all(instance, AT_INPUT, pointers) ||
                     launch_some(instance, plan->setup_count, plan->launch_count) ||
                     copy_all(instance, AT_OUTPUT, pointers);
  return at_gpu_leave(instance->gpu) != 0 || failed ? AUTOTUNE_DEVICE_FAILED : AUTOTUNE_OK;
}

void at_destroy(at_instance* instance) {
  if (instance == NULL) return;
  if (instance->is_open && owns_driver() && at_gpu_enter(instance->gpu) == 0) {
    for (int i = 0; i < instance->plan->launch_count; ++i) {
      if (instance->kernels[i].module != NULL) at_gpu_unload(instance->gpu, instance->kernels[i]);
    }
    for (int i = 0; i < instance->plan->buffer_count; ++i) {
      if (instance->memory[i] != 0) at_gpu_free(instance->gpu, instance->memory[i]);
    }
    at_gpu_leave(instance->gpu);
  }
  if (owns_driver()) at_gpu_close(instance->gpu);
  free(instance->memory);
  free(instance->arguments);
  free(instance->kernels);
  free(instance);
}
