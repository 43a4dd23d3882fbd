#include "runtime/gpu.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static const char at_forked[] =
    "a GPU cannot be used in a process that was forked after its parent had used one";

// A driver that has been woken does not work in a forked child, and may wait for ever for its lost threads.
static bool owns_driver(void) {
  static _Atomic pid_t owner;
  pid_t first = 0;
  return atomic_compare_exchange_strong(&owner, &first, getpid()) || first == getpid();
}

autotune_status at_gpu_do(at_gpu_instance* instance,
                          autotune_status (*work)(at_gpu_instance*, const void* context),
                          const void* context) {
  at_gpu* gpu = instance->gpu;
  instance->refusal = NULL;
  at_forget_failure(gpu);
  if (!owns_driver()) {
    instance->refusal = at_forked;
    return AUTOTUNE_DEVICE_FAILED;
  }
  if (!gpu->driver->enter(gpu)) return AUTOTUNE_DEVICE_FAILED;
  const autotune_status status = work(instance, context);
  return gpu->driver->leave(gpu) || status != AUTOTUNE_OK ? status : AUTOTUNE_DEVICE_FAILED;
}

autotune_status at_gpu_create(const at_plan* plan, const autotune_options* options, at_gpu* gpu,
                              at_gpu_instance** instance) {
  at_gpu_instance* made = *instance = calloc(1, sizeof *made);
  if (made == NULL) return AUTOTUNE_OUT_OF_RESOURCES;
  made->plan = plan;
  made->memory = calloc((size_t)plan->buffer_count + 1, sizeof *made->memory);
  made->arguments = (void**)calloc((size_t)plan->argument_count + 1, sizeof *made->arguments);
  made->kernels = calloc((size_t)plan->launch_count + 1, sizeof *made->kernels);
  made->launches = calloc((size_t)plan->launch_count + 1, sizeof *made->launches);
  made->values = calloc((size_t)plan->formula_count + 1, sizeof *made->values);
  if (made->memory == NULL || made->arguments == NULL || made->kernels == NULL || made->launches == NULL ||
      made->values == NULL)
    return AUTOTUNE_OUT_OF_RESOURCES;
  if (!owns_driver()) {
    made->refusal = at_forked;
    return AUTOTUNE_DEVICE_FAILED;
  }
  const autotune_status status =
      gpu != NULL ? AUTOTUNE_OK
                  : at_gpu_open(plan->driver, options->driver, options->device, false, &made->own_gpu);
  made->gpu = gpu != NULL ? gpu : made->own_gpu;
  made->is_open = status == AUTOTUNE_OK;
  return status;
}

static autotune_status clear_buffer(const at_gpu_instance* instance, int position) {
  const size_t bytes = instance->plan->buffers[position].bytes;
  void* zeros = calloc(bytes, 1);
  if (zeros == NULL) return AUTOTUNE_OUT_OF_RESOURCES;
  const bool is_clear =
      instance->gpu->driver->write(instance->gpu, instance->memory[position], 0, zeros, bytes);
  free(zeros);
  return is_clear ? AUTOTUNE_OK : AUTOTUNE_DEVICE_FAILED;
}

static autotune_status clear_states(const at_gpu_instance* instance) {
  autotune_status status = AUTOTUNE_OK;
  for (int i = 0; status == AUTOTUNE_OK && i < instance->plan->buffer_count; ++i) {
    const at_buffer* buffer = &instance->plan->buffers[i];
    if (buffer->region == AT_STATE && buffer->bytes > 0) status = clear_buffer(instance, i);
  }
  return status;
}

static autotune_status make_buffers(const at_gpu_instance* instance, const char* packed) {
  const at_plan* plan = instance->plan;
  at_gpu* gpu = instance->gpu;
  for (int i = 0; i < plan->buffer_count; ++i) {
    const at_buffer* buffer = &plan->buffers[i];
    if (buffer->bytes == 0) continue;
    if (!gpu->driver->allocate(gpu, buffer->bytes, &instance->memory[i])) return AUTOTUNE_OUT_OF_RESOURCES;
    if (buffer->region == AT_PACKED &&
        !gpu->driver->write(gpu, instance->memory[i], 0, packed + buffer->place, buffer->bytes))
      return AUTOTUNE_DEVICE_FAILED;
  }
  // A wait may read them before any call has run.
  for (int i = 0; i < plan->assertion_count; ++i) {
    const autotune_status status = clear_buffer(instance, plan->assertions[i].buffer);
    if (status != AUTOTUNE_OK) return status;
  }
  for (int i = 0; i < plan->argument_count; ++i)
    instance->arguments[i] = &instance->memory[plan->arguments[i]];
  return clear_states(instance);
}

static bool load_kernel(at_gpu* gpu, const at_plan* plan, const at_launch* row, at_gpu_kernel* kernel) {
  return plan->architecture != 0
             ? gpu->driver->load_built(gpu, plan, row, kernel)
             : gpu->driver->load(gpu, (const char*)plan->code + row->code, row->entry, NULL, kernel);
}

static bool load_kernels(at_gpu_instance* instance) {
  const at_plan* plan = instance->plan;
  at_gpu* gpu = instance->gpu;
  for (int i = 0; i < plan->launch_count; instance->loaded_count = ++i) {
    const at_launch* row = &plan->launches[i];
    int first = 0;
    while (plan->launches[first].code != row->code) ++first;
    if (first == i && !load_kernel(gpu, plan, row, &instance->kernels[i])) return false;
    if (gpu->driver->allow_shared != NULL &&
        !gpu->driver->allow_shared(gpu, &instance->kernels[first], row->shared_bytes))
      return false;
    instance->launches[i] = (at_gpu_launch){.kernel = &instance->kernels[first],
                                            .grid = {(size_t)row->items, 1, 1},
                                            .block = {(size_t)row->threads, 1, 1},
                                            .shared_bytes = row->shared_bytes,
                                            .argument_count = (size_t)row->argument_count,
                                            .values = &instance->arguments[row->first_argument]};
  }
  return true;
}

static bool launch_some(const at_gpu_instance* instance, int first, int end) {
  for (int i = first; i < end; ++i) {
    const at_gpu_launch* launch = &instance->launches[i];
    if (launch->grid[0] != 0 && !at_launch_on_gpu(instance->gpu, launch, 1, 1, NULL)) return false;
  }
  return true;
}

static bool finish(at_gpu* gpu) { return gpu->driver->finish == NULL || gpu->driver->finish(gpu); }

static bool record_call(at_gpu_instance* instance) {
  at_gpu* gpu = instance->gpu;
  const int first = instance->plan->setup_count;
  const size_t count = (size_t)(instance->plan->launch_count - first);
  return gpu->driver->record == NULL || count == 0 ||
         gpu->driver->record(gpu, &instance->launches[first], count, &instance->graph);
}

// It waits for the setup launches, since a call may be on another stream than they.
static autotune_status load_all(at_gpu_instance* instance, const void* packed) {
  const autotune_status status = make_buffers(instance, packed);
  if (status != AUTOTUNE_OK) return status;
  if (!load_kernels(instance)) return AUTOTUNE_UNSUPPORTED;
  return launch_some(instance, 0, instance->plan->setup_count) && record_call(instance) &&
                 finish(instance->gpu)
             ? AUTOTUNE_OK
             : AUTOTUNE_DEVICE_FAILED;
}

autotune_status at_gpu_load(at_gpu_instance* instance, const void* packed) {
  return at_gpu_do(instance, load_all, packed);
}

static bool copy_all(const at_gpu_instance* instance, at_region region, void* const* pointers) {
  at_gpu* gpu = instance->gpu;
  for (int i = 0; i < instance->plan->buffer_count; ++i) {
    const at_buffer* buffer = &instance->plan->buffers[i];
    if (buffer->region == AT_SIZES && region == AT_INPUT &&
        !gpu->driver->write(gpu, instance->memory[i], 0, instance->values, buffer->bytes))
      return false;
    if (buffer->region != region && buffer->region != AT_STATE) continue;
    void* array = pointers[buffer->place];
    const size_t bytes = at_bytes_of(buffer, instance->values);
    if (bytes == 0 || array == NULL) continue;
    if (region == AT_INPUT ? !gpu->driver->write(gpu, instance->memory[i], 0, array, bytes)
                           : !gpu->driver->read(gpu, array, instance->memory[i], 0, bytes))
      return false;
  }
  return true;
}

static bool launch_call(const at_gpu_instance* instance) {
  return instance->graph != NULL
             ? instance->gpu->driver->replay(instance->gpu, instance->graph)
             : launch_some(instance, instance->plan->setup_count, instance->plan->launch_count);
}

static autotune_status check_assertions(at_gpu_instance* instance) {
  const at_plan* plan = instance->plan;
  at_gpu* gpu = instance->gpu;
  for (int i = 0; i < plan->assertion_count; ++i) {
    if (instance->launches[plan->assertions[i].launch].grid[0] == 0) continue;
    int32_t flag = 0;
    if (!gpu->driver->read(gpu, &flag, instance->memory[plan->assertions[i].buffer], 0, sizeof flag))
      return AUTOTUNE_DEVICE_FAILED;
    if (flag == 0) continue;
    instance->refusal = plan->assertions[i].message;
    return AUTOTUNE_BAD_INPUT;
  }
  return AUTOTUNE_OK;
}

autotune_status at_gpu_take_sizes(at_gpu_instance* instance, const at_call* call) {
  const autotune_status status = at_work_out(instance->plan, call, instance->values, instance->complaint);
  if (status == AUTOTUNE_BAD_SIZE) instance->refusal = instance->complaint;
  return status;
}

void at_gpu_size_launches(const at_gpu_instance* instance) {
  const at_plan* plan = instance->plan;
  for (int i = plan->setup_count; plan->size_count > 0 && i < plan->launch_count; ++i)
    instance->launches[i].grid[0] = (size_t)at_items_of(&plan->launches[i], instance->values);
}

// Whether it writes what a call that is queued on another stream may still read: the sizes, or a state.
static bool must_take_turns(const at_plan* plan) {
  bool has_state = false;
  for (int i = 0; i < plan->buffer_count; ++i) has_state |= plan->buffers[i].region == AT_STATE;
  return has_state || plan->size_count > 0;
}

static autotune_status call_once(at_gpu_instance* instance, const void* context) {
  const at_call* call = context;
  void* const* pointers = call->pointers;
  autotune_status status = at_gpu_take_sizes(instance, call);
  if (status != AUTOTUNE_OK) return status;
  if (!at_has_arrays(instance->plan, pointers, instance->values)) return AUTOTUNE_BAD_ARGUMENT;
  at_gpu_size_launches(instance);
  // It then waits afterwards too, as there may be no output to wait for.
  const bool takes_turns = must_take_turns(instance->plan);
  if ((takes_turns && !finish(instance->gpu)) || !copy_all(instance, AT_INPUT, pointers) ||
      !launch_call(instance) || (takes_turns && !finish(instance->gpu)))
    return AUTOTUNE_DEVICE_FAILED;
  status = check_assertions(instance);
  return status != AUTOTUNE_OK || copy_all(instance, AT_OUTPUT, pointers) ? status : AUTOTUNE_DEVICE_FAILED;
}

autotune_status at_gpu_run(at_gpu_instance* instance, const at_call* call) {
  return at_gpu_do(instance, call_once, call);
}

static autotune_status replay_once(at_gpu_instance* instance, const void* unused) {
  (void)unused;
  return launch_call(instance) && finish(instance->gpu) ? AUTOTUNE_OK : AUTOTUNE_DEVICE_FAILED;
}

autotune_status at_gpu_replay(at_gpu_instance* instance) { return at_gpu_do(instance, replay_once, NULL); }

static autotune_status wait_once(at_gpu_instance* instance, const void* unused) {
  (void)unused;
  return finish(instance->gpu) ? check_assertions(instance) : AUTOTUNE_DEVICE_FAILED;
}

autotune_status at_gpu_wait(at_gpu_instance* instance) { return at_gpu_do(instance, wait_once, NULL); }

static autotune_status clear_once(at_gpu_instance* instance, const void* unused) {
  (void)unused;
  return finish(instance->gpu) ? clear_states(instance) : AUTOTUNE_DEVICE_FAILED;
}

autotune_status at_gpu_clear_states(at_gpu_instance* instance) {
  return at_gpu_do(instance, clear_once, NULL);
}

void at_gpu_destroy(at_gpu_instance* instance) {
  if (instance == NULL) return;
  at_gpu* gpu = instance->gpu;
  // The failure stays, for whoever has lent the device.
  if (instance->is_open && owns_driver() && gpu->driver->enter(gpu)) {
    finish(gpu);
    if (instance->graph != NULL) gpu->driver->discard(gpu, instance->graph);
    for (int i = 0; i < instance->plan->launch_count; ++i) gpu->driver->unload(gpu, &instance->kernels[i]);
    for (int i = 0; i < instance->plan->buffer_count; ++i) {
      if (instance->memory[i].address != 0) gpu->driver->release(gpu, instance->memory[i]);
    }
    gpu->driver->leave(gpu);
  }
  if (instance->own_gpu != NULL && owns_driver()) at_gpu_close(instance->own_gpu);
  free(instance->memory);
  free((void*)instance->arguments);
  free(instance->kernels);
  free(instance->launches);
  free(instance->values);
  free(instance);
}
