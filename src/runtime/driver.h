// The little that differs between CUDA and OpenCL: memory, kernels, and one queue that runs in order. A
// driver is loaded when first needed and declared by us, so that this builds with no toolkit and loads on any
// machine.
#ifndef AUTOTUNE_RUNTIME_DRIVER_H
#define AUTOTUNE_RUNTIME_DRIVER_H

#include "runtime/tables.h"

struct _cl_event;
struct _cl_mem;

typedef union {
  unsigned long long address;  // CUDA's
  struct _cl_mem* buffer;      // OpenCL's
} at_memory;

typedef struct {
  void* module;  // CUDA's
  void* entry;
  bool has_been_launched;
  size_t shared_bytes;  // the most dynamic shared memory that a launch may ask for
  size_t threads;       // OpenCL's: of each work-group, where a block runs as several of them; otherwise 0
} at_gpu_kernel;

typedef struct {
  at_gpu_kernel* kernel;
  size_t grid[3];       // in blocks
  size_t block[3];      // in threads
  size_t shared_bytes;  // CUDA's dynamic shared memory
  size_t argument_count;
  void** values;        // the address of each argument: an at_memory, or a scalar
  const size_t* sizes;  // of each; null if all are memory
} at_gpu_launch;

typedef enum {
  AT_NO_FAILURE,
  AT_NO_LIBRARY,   // `text` has the loader's words
  AT_NO_FUNCTION,  // `call` is missing
  AT_NO_START,     // `call` failed before any device was found
  AT_NO_SUCH_DEVICE,
  AT_NO_DOUBLES,  // a generated kernel has float64, which the device lacks
  AT_CALL_FAILED,
  // With these, `text` says it all:
  AT_OLD_DRIVER,
  AT_NO_SHARED_MEMORY,
  AT_REFUSED,
} at_cause;

typedef struct {
  at_cause cause;
  const char* call;
  int code;       // the driver's
  size_t number;  // the devices that there are, the bytes asked for, or the position of a refused argument
  char* text;     // a kernel's name, its options, the compiler's log, or what the code means
  const at_gpu_launch* launch;  // that was refused
  bool is_first_launch;         // of its kernel
} at_failure;

// An open device. It is the first member of a driver's own struct.
typedef struct {
  const at_driver* driver;
  void* library;
  at_failure failure;  // the first since it was forgotten
  char* explanation;   // of that
} at_gpu;

typedef struct at_graph at_graph;

// Each returns false for a failure. All after `leave` may be called only between `enter` and `leave`, on one
// thread.
struct at_driver {
  const char* usual_library;
  size_t gpu_bytes;
  bool (*open)(at_gpu* gpu, int index, bool is_timed);
  void (*close)(at_gpu* gpu);
  bool (*enter)(at_gpu* gpu);
  bool (*leave)(at_gpu* gpu);
  bool (*allocate)(at_gpu* gpu, size_t bytes, at_memory* memory);
  void (*release)(at_gpu* gpu, at_memory memory);
  // These two wait for all that was launched.
  bool (*write)(at_gpu* gpu, at_memory to, size_t offset, const void* from, size_t bytes);
  bool (*read)(at_gpu* gpu, void* to, at_memory from, size_t offset, size_t bytes);
  // `options` are those of a user's OpenCL kernel; null for a generated one. Even after a failure, `kernel`
  // is to be unloaded.
  bool (*load)(at_gpu* gpu, const char* code, const char* entry, const char* options, at_gpu_kernel* kernel);
  void (*unload)(at_gpu* gpu, const at_gpu_kernel* kernel);
  bool (*launch)(at_gpu* gpu, const at_gpu_launch* launch, struct _cl_event** event);

  // Only CUDA has the rest. The first waits for all that was launched, on a caller's stream too.
  bool (*finish)(at_gpu* gpu);
  // As `load`, for a library that may have been built for another device.
  bool (*load_built)(at_gpu* gpu, const at_plan* plan, const at_launch* row, at_gpu_kernel* kernel);
  // Before a launch with so much dynamic shared memory.
  bool (*allow_shared)(at_gpu* gpu, at_gpu_kernel* kernel, size_t bytes);
  // The launches take only memory, and must outlive the graph. Any graph is to be discarded, even after a
  // failure.
  bool (*record)(at_gpu* gpu, const at_gpu_launch* launches, size_t count, at_graph** graph);
  // Queues its launches, with their arguments and grids as they are now. One of no blocks is left out.
  bool (*replay)(at_gpu* gpu, at_graph* graph);
  void (*discard)(at_gpu* gpu, at_graph* graph);
};

extern const at_driver at_cuda_driver;
extern const at_driver at_opencl_driver;

// `library` may be null. Only a device that `is_timed` has events. Whatever it returns, `gpu` is to be
// closed.
autotune_status at_gpu_open(const at_driver* driver, const char* library, int index, bool is_timed,
                            at_gpu** gpu);
void at_gpu_close(at_gpu* gpu);
void at_forget_failure(at_gpu* gpu);
// A sentence, which is to be freed; or null.
char* at_explain(const at_failure* failure);

// Queues them in order, so many times over. Given `events`, OpenCL makes one for the first launch, and one
// for the last if that is another.
bool at_launch_on_gpu(at_gpu* gpu, const at_gpu_launch* launches, size_t count, int64_t times,
                      struct _cl_event* events[2]);

// For the drivers. The first two return false, and copy the text; the third is true if the code is 0.
bool at_fail(at_gpu* gpu, at_failure failure, const char* text);
bool at_fail_because(at_gpu* gpu, at_cause cause, const char* format, ...)
    __attribute__((format(printf, 3, 4)));
bool at_check(at_gpu* gpu, const char* call, int code);
bool at_import(at_gpu* gpu, const char* name, void* pointer);

// For their lists of functions: a member of the table, and a term that fills it in `own`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define AT_DECLARE(result, name, parameters) result(*name) parameters;
#define AT_IMPORT(result, name, parameters) &&at_import(&own->gpu, #name, (void*)&own->api.name)
// NOLINTEND(bugprone-macro-parentheses)

#endif
