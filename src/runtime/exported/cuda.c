// gpu.h on CUDA's driver. It works in the device's primary context, and leaves the caller's current.
#include <stdlib.h>

#include "runtime/exported/gpu.h"

struct at_gpu {
  void* library;
  int device;
  void* context;
  void* callers_context;
  struct {
    int (*cuInit)(unsigned);
    int (*cuDeviceGet)(int*, int);
    int (*cuDevicePrimaryCtxRetain)(void**, int);
    int (*cuDevicePrimaryCtxRelease_v2)(int);
    int (*cuCtxGetCurrent)(void**);
    int (*cuCtxSetCurrent)(void*);
    int (*cuMemAlloc_v2)(at_memory*, size_t);
    int (*cuMemFree_v2)(at_memory);
    int (*cuMemcpyHtoD_v2)(at_memory, const void*, size_t);
    int (*cuMemcpyDtoH_v2)(void*, at_memory, size_t);
    int (*cuModuleLoadData)(void**, const void*);
    int (*cuModuleUnload)(void*);
    int (*cuModuleGetFunction)(void**, void*, const char*);
    int (*cuLaunchKernel)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                          void**, void**);
  } api;
};

autotune_status at_gpu_open(const autotune_options* options, at_gpu** gpu) {
  at_gpu* g = *gpu = calloc(1, sizeof *g);
  if (g == NULL) return AUTOTUNE_OUT_OF_RESOURCES;
  g->library = dlopen(options->driver != NULL ? options->driver : "libcuda.so.1", RTLD_NOW);
  const int is_there = g->library != NULL && AT_IMPORT(g, cuInit) && AT_IMPORT(g, cuDeviceGet) &&
                       AT_IMPORT(g, cuDevicePrimaryCtxRetain) && AT_IMPORT(g, cuDevicePrimaryCtxRelease_v2) &&
                       AT_IMPORT(g, cuCtxGetCurrent) && AT_IMPORT(g, cuCtxSetCurrent) &&
                       AT_IMPORT(g, cuMemAlloc_v2) && AT_IMPORT(g, cuMemFree_v2) &&
                       AT_IMPORT(g, cuMemcpyHtoD_v2) && AT_IMPORT(g, cuMemcpyDtoH_v2) &&
                       AT_IMPORT(g, cuModuleLoadData) && AT_IMPORT(g, cuModuleUnload) &&
                       AT_IMPORT(g, cuModuleGetFunction) && AT_IMPORT(g, cuLaunchKernel);
  if (!is_there || g->api.cuInit(0) != 0 || g->api.cuDeviceGet(&g->device, options->device) != 0)
    return AUTOTUNE_NO_DEVICE;
  return g->api.cuDevicePrimaryCtxRetain(&g->context, g->device) == 0 ? AUTOTUNE_OK : AUTOTUNE_DEVICE_FAILED;
}

void at_gpu_close(at_gpu* gpu) {
  if (gpu != NULL && gpu->context != NULL) gpu->api.cuDevicePrimaryCtxRelease_v2(gpu->device);
  free(gpu);
}

int at_gpu_enter(at_gpu* gpu) {
  return gpu->api.cuCtxGetCurrent(&gpu->callers_context) || gpu->api.cuCtxSetCurrent(gpu->context);
}

// All is in the default stream, and a call ends in a copy to the host, which waits.
int at_gpu_leave(at_gpu* gpu) { return gpu->api.cuCtxSetCurrent(gpu->callers_context); }

int at_gpu_allocate(at_gpu* gpu, size_t bytes, at_memory* memory) {
  return gpu->api.cuMemAlloc_v2(memory, bytes);
}

void at_gpu_free(at_gpu* gpu, at_memory memory) { gpu->api.cuMemFree_v2(memory); }

int at_gpu_write(at_gpu* gpu, at_memory to, const void* from, size_t bytes) {
  return gpu->api.cuMemcpyHtoD_v2(to, from, bytes);
}

int at_gpu_read(at_gpu* gpu, void* to, at_memory from, size_t bytes) {
  return gpu->api.cuMemcpyDtoH_v2(to, from, bytes);
}

int at_gpu_load(at_gpu* gpu, const unsigned char* code, at_gpu_kernel* kernel) {
  return gpu->api.cuModuleLoadData(&kernel->module, code) ||
         gpu->api.cuModuleGetFunction(&kernel->entry, kernel->module, "tuned_kernel");
}

void at_gpu_unload(at_gpu* gpu, at_gpu_kernel kernel) { gpu->api.cuModuleUnload(kernel.module); }

int at_gpu_launch(at_gpu* gpu, at_gpu_kernel kernel, const at_launch* launch, at_memory* arguments) {
  void* places[launch->argument_count + 1];
  for (int i = 0; i < launch->argument_count; ++i) places[i] = &arguments[i];
  return gpu->api.cuLaunchKernel(kernel.entry, (unsigned)launch->items, 1, 1, (unsigned)launch->threads, 1, 1,
                                 0, NULL, places, NULL);
}
