// Runs a plan on a GPU. The caller's arrays are in the host's memory, and are copied in and out. With CUDA, a
// call's launches are one graph.
#ifndef AUTOTUNE_RUNTIME_GPU_H
#define AUTOTUNE_RUNTIME_GPU_H

#include "runtime/driver.h"
#include "runtime/sizes.h"

typedef struct {
  const at_plan* plan;
  at_gpu* gpu;  // after a failure, it says more
  at_gpu* own_gpu;
  bool is_open;
  at_memory* memory;                // by buffer
  void** arguments;                 // as the plan lists them
  at_gpu_kernel* kernels;           // by launch, but only for the first that has its code
  at_gpu_launch* launches;          // as the plan lists them; those that the last call skipped have no blocks
  int loaded_count;                 // of those
  at_graph* graph;                  // of a call's launches; null with OpenCL, or if there are none
  int64_t* values;                  // of the formulas
  const char* refusal;              // of the last call: an assertion that failed, the complaint, or a fork
  char complaint[kComplaintBytes];  // of sizes
} at_gpu_instance;

// On `gpu`, which must outlive it, or else on the device that the options name. Whatever it returns,
// `instance` is to be destroyed.
autotune_status at_gpu_create(const at_plan* plan, const autotune_options* options, at_gpu* gpu,
                              at_gpu_instance** instance);
// Once, before any call: makes its buffers and kernels, and runs the setup launches.
autotune_status at_gpu_load(at_gpu_instance* instance, const void* packed);
autotune_status at_gpu_run(at_gpu_instance* instance, const at_call* call);
// With CUDA: the last call's kernels once more, with no copies, and waits.
autotune_status at_gpu_replay(at_gpu_instance* instance);
// With CUDA: waits for every call, and checks the assertions of the last.
autotune_status at_gpu_wait(at_gpu_instance* instance);
// Sets its own states to zeros, after all calls so far.
autotune_status at_gpu_clear_states(at_gpu_instance* instance);
void at_gpu_destroy(at_gpu_instance* instance);

// The first steps of a call: to check its sizes, and then, once nothing can refuse it, to size its launches.
autotune_status at_gpu_take_sizes(at_gpu_instance* instance, const at_call* call);
void at_gpu_size_launches(const at_gpu_instance* instance);

// Does the work as one call of the instance's, between the driver's `enter` and `leave`.
autotune_status at_gpu_do(at_gpu_instance* instance,
                          autotune_status (*work)(at_gpu_instance*, const void* context),
                          const void* context);

#endif
