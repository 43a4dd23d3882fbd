// The little that differs between CUDA and OpenCL in an exported library. Drivers are loaded when first
// needed and declared here, so that the library builds with no toolkit and loads on any machine.
#ifndef AUTOTUNE_RUNTIME_GPU_H
#define AUTOTUNE_RUNTIME_GPU_H

#include <dlfcn.h>

#include "runtime/exported/tables.h"

// A member of `gpu->api`, from `gpu->library`; false if there is no such function.
#define AT_IMPORT(gpu, name) ((*(void**)&(gpu)->api.name = dlsym((gpu)->library, #name)) != NULL)

typedef struct at_gpu at_gpu;
typedef uintptr_t at_memory;
typedef struct {
  void* module;
  void* entry;
} at_gpu_kernel;

// Whatever it returns, `gpu` is to be closed.
autotune_status at_gpu_open(const autotune_options* options, at_gpu** gpu);
void at_gpu_close(at_gpu* gpu);

// These return 0 for success. The rest may be called only between `enter` and `leave`, on one thread.
int at_gpu_enter(at_gpu* gpu);
int at_gpu_leave(at_gpu* gpu);  // waits for all that was launched
int at_gpu_allocate(at_gpu* gpu, size_t bytes, at_memory* memory);
void at_gpu_free(at_gpu* gpu, at_memory memory);
int at_gpu_write(at_gpu* gpu, at_memory to, const void* from, size_t bytes);
int at_gpu_read(at_gpu* gpu, void* to, at_memory from, size_t bytes);
int at_gpu_load(at_gpu* gpu, const unsigned char* code, at_gpu_kernel* kernel);
void at_gpu_unload(at_gpu* gpu, at_gpu_kernel kernel);
int at_gpu_launch(at_gpu* gpu, at_gpu_kernel kernel, const at_launch* launch, at_memory* arguments);

#endif
