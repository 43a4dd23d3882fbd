// How generated code describes a plan to the runtime, and what the runtime does with it.
#ifndef AUTOTUNE_RUNTIME_TABLES_H
#define AUTOTUNE_RUNTIME_TABLES_H

#include "runtime/exported/types.h"

#define AT_EXPORT __attribute__((visibility("default")))

typedef enum { AT_INPUT, AT_OUTPUT, AT_PACKED, AT_WORKSPACE } at_home;

typedef struct {
  at_home home;
  size_t place;  // among the caller's pointers, or else an offset
  size_t bytes;
} at_buffer;

typedef struct {
  const unsigned char* code;  // a CPU's entry, a cubin, or OpenCL source
  int64_t items;              // on a GPU, blocks
  int64_t threads;            // of a block
  int first_argument;
  int argument_count;
} at_launch;

typedef struct {
  const at_buffer* buffers;
  int buffer_count;
  const int* arguments;  // positions among the buffers
  int argument_count;
  const at_launch* launches;
  int setup_count;  // of the first launches, which run only once
  int launch_count;
  size_t packed_bytes;
  size_t workspace_bytes;
  size_t scratch_bytes;  // for each thread
  const char* isa;       // of a CPU
  int threads;           // that it was tuned for
} at_plan;

// On a CPU. With no threads, on the caller's alone.
size_t at_workspace_bytes(const at_plan* plan, int threads);
autotune_status at_run_on_cpu(const at_plan* plan, void* const* pointers, void* packed, void* workspace,
                              const autotune_threads* threads);
autotune_threads* at_threads_create(int count);
void at_threads_destroy(autotune_threads* threads);

// A whole model. Each kind of device has its own version of these.
typedef struct at_instance at_instance;
autotune_status at_create(const at_plan* plan, const char* weights_name, uint64_t weights_checksum,
                          const autotune_options* options, at_instance** instance);
autotune_status at_run(at_instance* instance, void* const* pointers);
void at_destroy(at_instance* instance);

// To be freed.
void* at_allocate(size_t bytes);
autotune_status at_read_weights(const at_plan* plan, const char* path, const char* usual_name,
                                uint64_t checksum, void** packed);

const char* at_status_text(autotune_status status);

#endif
