#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "runtime/cpu.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/processor.h"

enum { kAlignment = 64 };

typedef struct {
  void (*body)(void* job, int i);
  void* job;
} foreign_job;

static void run_foreign(void* const* arguments, int64_t first, int64_t end, void* scratch) {
  (void)scratch;
  const foreign_job* foreign = arguments[0];
  for (int64_t i = first; i < end; ++i) foreign->body(foreign->job, (int)i);
}

// How another library, which has its own copy of this file, uses our pool. We know it, and go the short way.
static void run_on_own_pool(void* pool, int count, void (*body)(void* job, int i), void* job) {
  foreign_job foreign = {body, job};
  void* const arguments[] = {&foreign};
  at_pool_run(pool, run_foreign, arguments, count, NULL);
}

autotune_threads* at_threads_of(at_pool* pool, int count) {
  autotune_threads* threads = pool != NULL ? malloc(sizeof *threads) : NULL;
  if (threads != NULL) {
    *threads = (autotune_threads){count, run_on_own_pool, pool};
  } else {
    at_pool_destroy(pool);
  }
  return threads;
}

autotune_threads* at_threads_create(int count, const int* cpus) {
  if (count < 1 || count > AT_MOST_THREADS) return NULL;
  // Threads that share a core would spin while waiting for each other.
  cpu_set_t allowed;
  if (cpus == NULL && sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) < count)
    count = CPU_COUNT(&allowed);
  return at_threads_of(at_pool_create(count, cpus), count);
}

void at_threads_destroy(autotune_threads* threads) {
  if (threads != NULL) at_pool_destroy(threads->context);
  free(threads);
}

typedef struct {
  const at_cpu_launch* launch;
  int shares;
} shared_job;

// On a thread of the caller's pool, which has a float mode of its own.
static void run_share(void* erased, int share) {
  const shared_job* job = erased;
  const at_cpu_launch* launch = job->launch;
  const uint64_t mode = at_use_default_float_mode();
  launch->kernel(launch->arguments, launch->items * share / job->shares,
                 launch->items * (share + 1) / job->shares, launch->scratch[share]);
  at_restore_float_mode(mode);
}

static void launch_one(const at_cpu_launch* launch, const autotune_threads* threads) {
  if (launch->items == 0) return;
  if (threads == NULL || launch->items == 1) {
    launch->kernel(launch->arguments, 0, launch->items, launch->scratch[0]);
  } else if (threads->run == run_on_own_pool) {
    at_pool_run(threads->context, launch->kernel, launch->arguments, launch->items, launch->scratch);
  } else {
    shared_job job = {launch, launch->items < threads->count ? (int)launch->items : threads->count};
    threads->run(threads->context, job.shares, run_share, &job);
  }
}

void at_launch_on_cpu(const at_cpu_launch* launches, size_t count, int64_t times,
                      const autotune_threads* threads) {
  const uint64_t mode = at_use_default_float_mode();
  for (int64_t round = 0; round < times; ++round) {
    for (size_t i = 0; i < count; ++i) launch_one(&launches[i], threads);
  }
  at_restore_float_mode(mode);
}

static size_t aligned(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

static size_t bytes_of_tables(const at_plan* plan) {
  return aligned(sizeof(int64_t) * (size_t)plan->formula_count + sizeof(void*) * (size_t)plan->varying_count);
}

size_t at_workspace_bytes(const at_plan* plan, int threads) {
  return kAlignment + plan->workspace_bytes + plan->scratch_bytes * (size_t)(threads > 1 ? threads : 1) +
         bytes_of_tables(plan) + plan->varying_bytes;
}

size_t at_workspace_bytes_of_call(const at_plan* plan, int threads, const int64_t* values) {
  size_t bytes = at_workspace_bytes(plan, threads) - plan->varying_bytes;
  for (int i = 0; plan->varying_count > 0 && i < plan->buffer_count; ++i) {
    if (plan->buffers[i].region == AT_VARYING) bytes += aligned(at_bytes_of(&plan->buffers[i], values));
  }
  return bytes;
}

// The parts of the workspace, in their order. The varying buffers come last, so that a small call touches
// only its start.
typedef struct {
  char* fixed;
  void* const* scratch;  // by thread
  int64_t* values;       // of the formulas
  void** varying;        // where each of those buffers is in this call
} call_memory;

static void lay_out_varying(const at_plan* plan, const call_memory* memory) {
  char* next = (char*)memory->values + bytes_of_tables(plan);
  for (int i = 0; plan->varying_count > 0 && i < plan->buffer_count; ++i) {
    const at_buffer* buffer = &plan->buffers[i];
    if (buffer->region != AT_VARYING) continue;
    memory->varying[buffer->place] = next;
    next += aligned(at_bytes_of(buffer, memory->values));
  }
}

static void* address_of(const at_cpu_instance* instance, int position, void* const* pointers,
                        const call_memory* memory) {
  const at_buffer* buffer = &instance->plan->buffers[position];
  // A model of many tiny kernels would feel a jump through a table for each of their arguments.
  if (buffer->region == AT_WORKSPACE) return memory->fixed + buffer->place;
  if (buffer->region == AT_PACKED) return (char*)instance->packed + buffer->place;
  switch (buffer->region) {
    case AT_VARYING: return memory->varying[buffer->place];
    case AT_SIZES: return memory->values;
    case AT_STATE:
      return pointers[buffer->place] != NULL ? pointers[buffer->place] : instance->states[position];
    // An empty array may be null, and a load whose lanes are all masked is slow on a page that is not there.
    default: return at_bytes_of(buffer, memory->values) > 0 ? pointers[buffer->place] : memory->fixed;
  }
}

static void launch_all(const at_cpu_instance* instance, void* const* pointers, const call_memory* memory) {
  const at_plan* plan = instance->plan;
  const uint64_t mode = at_use_default_float_mode();
  for (int i = 0; i < plan->launch_count; ++i) {
    const at_launch* row = &plan->launches[i];
    const int64_t items = row->actual_items == AT_FIXED ? row->items : at_items_of(row, memory->values);
    if (items == 0) continue;
    void* arguments[row->argument_count + 1];
    for (int a = 0; a < row->argument_count; ++a)
      arguments[a] = address_of(instance, plan->arguments[row->first_argument + a], pointers, memory);
    const unsigned char* entry = plan->code + row->code;
    at_cpu_launch launch = {NULL, arguments, items, memory->scratch};
    memcpy((void*)&launch.kernel, (const void*)&entry, sizeof launch.kernel);
    const int64_t start = instance->launch_seconds != NULL ? at_nanoseconds() : 0;
    launch_one(&launch, instance->threads);
    if (instance->launch_seconds != NULL)
      instance->launch_seconds[i] = 1e-9 * (double)(at_nanoseconds() - start);
  }
  at_restore_float_mode(mode);
}

static const char* failed_assertion(const at_plan* plan, const call_memory* memory) {
  for (int i = 0; i < plan->assertion_count; ++i) {
    const at_assertion* assertion = &plan->assertions[i];
    if (at_items_of(&plan->launches[assertion->launch], memory->values) == 0) continue;
    int32_t flag = 0;
    memcpy(&flag, memory->fixed + plan->buffers[assertion->buffer].place, sizeof flag);
    if (flag != 0) return assertion->message;
  }
  return NULL;
}

autotune_status at_cpu_run(at_cpu_instance* instance, const at_call* call) {
  const at_plan* plan = instance->plan;
  const autotune_threads* threads = instance->threads;
  instance->refusal = NULL;
  const int count = threads != NULL ? threads->count : 1;
  if (count < 1 || count > AT_MOST_THREADS || (threads != NULL && threads->run == NULL))
    return AUTOTUNE_BAD_ARGUMENT;
  char* const workspace = (char*)instance->workspace + (-(uintptr_t)instance->workspace & (kAlignment - 1));

  void* scratch[count + 1];
  for (int i = 0; i <= count; ++i)
    scratch[i] = workspace + plan->workspace_bytes + plan->scratch_bytes * (size_t)i;
  int64_t* const values = scratch[count];
  const call_memory memory = {workspace, scratch, values, (void**)(values + plan->formula_count)};

  const autotune_status status = at_work_out(plan, call, values, instance->complaint);
  if (status == AUTOTUNE_BAD_SIZE) instance->refusal = instance->complaint;
  if (status != AUTOTUNE_OK) return status;
  if (!at_has_arrays(plan, call->pointers, values)) return AUTOTUNE_BAD_ARGUMENT;
  lay_out_varying(plan, &memory);

  if (threads != NULL && threads->run == run_on_own_pool) at_pool_recover_from_fork(threads->context);
  launch_all(instance, call->pointers, &memory);
  instance->refusal = failed_assertion(plan, &memory);
  return instance->refusal == NULL ? AUTOTUNE_OK : AUTOTUNE_BAD_INPUT;
}

// The instruction set or a feature; null if this CPU has all that the plan needs.
static const char* lacking_for(const at_plan* plan) {
  if (!at_can_run(plan->isa)) return plan->isa;
  for (int i = 0; i < plan->feature_count; ++i) {
    if (!at_has_feature(plan->features[i])) return plan->features[i];
  }
  return NULL;
}

autotune_status at_run_on_cpu(const at_plan* plan, const at_call* call, void* packed, void* workspace,
                              const autotune_threads* threads) {
  if (lacking_for(plan) != NULL) return AUTOTUNE_UNSUPPORTED;
  if (workspace == NULL || (packed == NULL && plan->packed_bytes > 0)) return AUTOTUNE_BAD_ARGUMENT;
  at_cpu_instance borrowed = {.plan = plan, .packed = packed, .workspace = workspace, .threads = threads};
  return at_cpu_run(&borrowed, call);
}

// They start as zeros, and take no memory until they are written. Huge pages would undo that: a cache is used
// in many short runs that lie far apart.
static bool reserve_states(at_cpu_instance* instance) {
  const at_plan* plan = instance->plan;
  instance->states = (void**)calloc((size_t)plan->buffer_count + 1, sizeof *instance->states);
  for (int i = 0; instance->states != NULL && i < plan->buffer_count; ++i) {
    if (plan->buffers[i].region != AT_STATE) continue;
    const size_t bytes = plan->buffers[i].bytes + 1;
    void* state =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (state == MAP_FAILED) return false;
    madvise(state, bytes, MADV_NOHUGEPAGE);
    instance->states[i] = state;
  }
  return instance->states != NULL;
}

autotune_status at_cpu_create(const at_plan* plan, const autotune_options* options,
                              at_cpu_instance** instance) {
  at_cpu_instance* made = *instance = calloc(1, sizeof *made);
  if (made == NULL) return AUTOTUNE_OUT_OF_RESOURCES;
  made->plan = plan;
  made->complaint = malloc(kComplaintBytes);
  if (made->complaint == NULL) return AUTOTUNE_OUT_OF_RESOURCES;
  const char* lacking = lacking_for(plan);
  if (lacking != NULL) {
    snprintf(made->complaint, kComplaintBytes,
             "the kernels use %s, which this CPU lacks; build the model for this machine", lacking);
    made->refusal = made->complaint;
    return AUTOTUNE_UNSUPPORTED;
  }
  const int count = options->pool != NULL   ? options->pool->count
                    : options->threads != 0 ? options->threads
                                            : plan->threads;
  if (count < 1 || count > AT_MOST_THREADS) return AUTOTUNE_BAD_ARGUMENT;
  if (options->pool != NULL) {
    made->callers_threads = *options->pool;
    made->threads = &made->callers_threads;
  } else {
    made->threads = made->own_threads = at_threads_create(count, NULL);
  }
  made->workspace = at_allocate(at_workspace_bytes(plan, count));
  made->packed = at_allocate(plan->packed_bytes);
  const bool has_all =
      made->threads != NULL && made->workspace != NULL && made->packed != NULL && reserve_states(made);
  return has_all ? AUTOTUNE_OK : AUTOTUNE_OUT_OF_RESOURCES;
}

// Pages that are given back come again as zeros. Locked ones cannot be.
void at_cpu_clear_states(const at_cpu_instance* instance) {
  for (int i = 0; i < instance->plan->buffer_count; ++i) {
    const size_t bytes = instance->plan->buffers[i].bytes;
    if (instance->states[i] != NULL && madvise(instance->states[i], bytes, MADV_DONTNEED) != 0)
      memset(instance->states[i], 0, bytes);
  }
}

void at_cpu_destroy(at_cpu_instance* instance) {
  if (instance == NULL) return;
  at_threads_destroy(instance->own_threads);
  for (int i = 0; instance->states != NULL && i < instance->plan->buffer_count; ++i) {
    if (instance->states[i] != NULL) munmap(instance->states[i], instance->plan->buffers[i].bytes + 1);
  }
  free((void*)instance->states);
  free(instance->complaint);
  free(instance->packed);
  free(instance->workspace);
  free(instance);
}
