// Runs a plan on the CPU, with our thread pool or the caller's.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/exported/tables.h"
#include "runtime/pool.h"

enum { kMostThreads = 4096, kAlignment = 64 };

static int can_run(const char* isa) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  const int avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  if (strcmp(isa, "avx2") == 0) return avx2;
  if (strcmp(isa, "avx512") != 0) return strcmp(isa, "sse2") == 0;
  return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
#else
  return strcmp(isa, "neon") == 0;
#endif
}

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

autotune_threads* at_threads_create(int count) {
  autotune_threads* threads = count >= 1 && count <= kMostThreads ? malloc(sizeof *threads) : NULL;
  if (threads == NULL) return NULL;
  // Threads that share a core would spin while waiting for each other.
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) < count)
    count = CPU_COUNT(&allowed);
  *threads = (autotune_threads){count, run_on_own_pool, at_pool_create(count, NULL)};
  if (threads->context != NULL) return threads;
  free(threads);
  return NULL;
}

void at_threads_destroy(autotune_threads* threads) {
  if (threads != NULL) at_pool_destroy(threads->context);
  free(threads);
}

typedef struct {
  at_kernel kernel;
  void* const* arguments;
  int64_t items;
  void* const* scratch;
  int shares;
} shared_job;

static void run_share(void* erased, int share) {
  const shared_job* job = erased;
  const uint64_t mode = at_flush_denormals();
  job->kernel(job->arguments, job->items * share / job->shares, job->items * (share + 1) / job->shares,
              job->scratch[share]);
  at_restore_float_mode(mode);
}

static void launch(const at_launch* launch, void* const* arguments, void* const* scratch,
                   const autotune_threads* threads) {
  shared_job job = {NULL, arguments, launch->items, scratch, 1};
  memcpy((void*)&job.kernel, (const void*)&launch->code, sizeof job.kernel);
  if (threads == NULL || launch->items == 1) {
    job.kernel(arguments, 0, job.items, scratch[0]);
  } else if (threads->run == run_on_own_pool) {
    at_pool_run(threads->context, job.kernel, arguments, job.items, scratch);
  } else {
    job.shares = job.items < threads->count ? (int)job.items : threads->count;
    threads->run(threads->context, job.shares, run_share, &job);
  }
}

size_t at_workspace_bytes(const at_plan* plan, int threads) {
  return kAlignment + plan->workspace_bytes + plan->scratch_bytes * (size_t)(threads > 1 ? threads : 1);
}

autotune_status at_run_on_cpu(const at_plan* plan, void* const* pointers, void* packed, void* workspace,
                              const autotune_threads* threads) {
  if (!can_run(plan->isa)) return AUTOTUNE_UNSUPPORTED;
  const int count = threads != NULL ? threads->count : 1;
  if (count < 1 || count > kMostThreads || (threads != NULL && threads->run == NULL))
    return AUTOTUNE_BAD_ARGUMENT;
  if (workspace == NULL || (packed == NULL && plan->packed_bytes > 0)) return AUTOTUNE_BAD_ARGUMENT;
  char* const aligned = (char*)workspace + (-(uintptr_t)workspace & (kAlignment - 1));

  void* arguments[plan->argument_count + 1];
  for (int i = 0; i < plan->argument_count; ++i) {
    const at_buffer* buffer = &plan->buffers[plan->arguments[i]];
    const int is_callers = buffer->home == AT_INPUT || buffer->home == AT_OUTPUT;
    if (is_callers && pointers[buffer->place] == NULL) return AUTOTUNE_BAD_ARGUMENT;
    arguments[i] = is_callers ? pointers[buffer->place]
                              : (buffer->home == AT_PACKED ? (char*)packed : aligned) + buffer->place;
  }
  void* scratch[count];
  for (int i = 0; i < count; ++i)
    scratch[i] = aligned + plan->workspace_bytes + plan->scratch_bytes * (size_t)i;

  if (threads != NULL && threads->run == run_on_own_pool) at_pool_recover_from_fork(threads->context);
  const uint64_t mode = at_flush_denormals();
  for (int i = 0; i < plan->launch_count; ++i)
    launch(&plan->launches[i], &arguments[plan->launches[i].first_argument], scratch, threads);
  at_restore_float_mode(mode);
  return AUTOTUNE_OK;
}

struct at_instance {
  const at_plan* plan;
  void* packed;
  void* workspace;
  autotune_threads* own_threads;
  autotune_threads threads;
};

static autotune_status fill(at_instance* instance, const char* weights_name, uint64_t weights_checksum,
                            const autotune_options* options) {
  const at_plan* plan = instance->plan;
  if (!can_run(plan->isa)) return AUTOTUNE_UNSUPPORTED;
  const int count = options->pool != NULL   ? options->pool->count
                    : options->threads != 0 ? options->threads
                                            : plan->threads;
  if (count < 1 || count > kMostThreads) return AUTOTUNE_BAD_ARGUMENT;
  if (options->pool == NULL) instance->own_threads = at_threads_create(count);
  instance->workspace = at_allocate(at_workspace_bytes(plan, count));
  if (instance->workspace == NULL || (options->pool == NULL && instance->own_threads == NULL))
    return AUTOTUNE_OUT_OF_RESOURCES;
  instance->threads = options->pool != NULL ? *options->pool : *instance->own_threads;
  return at_read_weights(plan, options->weights, weights_name, weights_checksum, &instance->packed);
}

autotune_status at_create(const at_plan* plan, const char* weights_name, uint64_t weights_checksum,
                          const autotune_options* options, at_instance** instance) {
  *instance = calloc(1, sizeof **instance);
  if (*instance == NULL) return AUTOTUNE_OUT_OF_RESOURCES;
  (*instance)->plan = plan;
  return fill(*instance, weights_name, weights_checksum, options);
}

autotune_status at_run(at_instance* instance, void* const* pointers) {
  return at_run_on_cpu(instance->plan, pointers, instance->packed, instance->workspace, &instance->threads);
}

void at_destroy(at_instance* instance) {
  if (instance == NULL) return;
  at_threads_destroy(instance->own_threads);
  free(instance->packed);
  free(instance->workspace);
  free(instance);
}
