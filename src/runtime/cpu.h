// Launches kernels on the CPU, with our thread pool or the caller's, and runs a plan that way.
#ifndef AUTOTUNE_RUNTIME_CPU_H
#define AUTOTUNE_RUNTIME_CPU_H

#include "runtime/pool.h"
#include "runtime/sizes.h"

enum { AT_MOST_THREADS = 4096 };

// Our pool, which is their `context`. With no `cpus` to pin them to, they are no more than the affinity mask
// allows. Null if the system refuses.
autotune_threads* at_threads_create(int count, const int* cpus);
// Of a pool that was made apart. It becomes theirs, even on a failure.
autotune_threads* at_threads_of(at_pool* pool, int count);
void at_threads_destroy(autotune_threads* threads);

typedef struct {
  at_kernel kernel;
  void* const* arguments;
  int64_t items;
  void* const* scratch;  // for each thread
} at_cpu_launch;

// Runs them in order, so many times over, in the default float mode. With no threads, on the caller's alone.
void at_launch_on_cpu(const at_cpu_launch* launches, size_t count, int64_t times,
                      const autotune_threads* threads);

// One call of a plan, in memory that the caller owns.
size_t at_workspace_bytes(const at_plan* plan, int threads);
// What one call needs of that, given the values of its formulas.
size_t at_workspace_bytes_of_call(const at_plan* plan, int threads, const int64_t* values);
autotune_status at_run_on_cpu(const at_plan* plan, const at_call* call, void* packed, void* workspace,
                              const autotune_threads* threads);

// A plan with memory and threads of its own.
typedef struct {
  const at_plan* plan;
  void* packed;  // for its creator to fill
  void* workspace;
  const autotune_threads* threads;
  autotune_threads* own_threads;
  autotune_threads callers_threads;
  void** states;           // its own, by buffer
  const char* refusal;     // of the last call: an assertion that failed, or the complaint
  char* complaint;         // of sizes, or of the CPU
  double* launch_seconds;  // if set, a call times each launch
} at_cpu_instance;

// Whatever it returns, `instance` is to be destroyed.
autotune_status at_cpu_create(const at_plan* plan, const autotune_options* options,
                              at_cpu_instance** instance);
autotune_status at_cpu_run(at_cpu_instance* instance, const at_call* call);
// Sets its own states to zeros.
void at_cpu_clear_states(const at_cpu_instance* instance);
void at_cpu_destroy(at_cpu_instance* instance);

#endif
