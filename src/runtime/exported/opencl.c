// gpu.h on OpenCL 1.2. Devices are numbered as by autotune, with GPUs first.
#include <pthread.h>
#include <stdlib.h>

#include "runtime/exported/gpu.h"

enum {
  kMostFound = 64,
  kTypeGpu = 1 << 2,
  kOtherTypes = 1 << 1 | 1 << 3,  // CPUs and accelerators
  kReadWrite = 1,
  kContextPlatform = 0x1084,
};

struct at_gpu {
  void* library;
  void* platform;
  void* device;
  void* context;
  void* queue;
  struct {
    int (*clGetPlatformIDs)(unsigned, void**, unsigned*);
    int (*clGetDeviceIDs)(void*, uint64_t, unsigned, void**, unsigned*);
    void* (*clCreateContext)(const intptr_t*, unsigned, void* const*, void*, void*, int*);
    int (*clReleaseContext)(void*);
    void* (*clCreateCommandQueue)(void*, void*, uint64_t, int*);
    int (*clReleaseCommandQueue)(void*);
    int (*clFinish)(void*);
    at_memory (*clCreateBuffer)(void*, uint64_t, size_t, void*, int*);
    int (*clReleaseMemObject)(at_memory);
    int (*clEnqueueWriteBuffer)(void*, at_memory, unsigned, size_t, size_t, const void*, unsigned, void*,
                                void*);
    int (*clEnqueueReadBuffer)(void*, at_memory, unsigned, size_t, size_t, void*, unsigned, void*, void*);
    void* (*clCreateProgramWithSource)(void*, unsigned, const unsigned char**, const size_t*, int*);
    int (*clBuildProgram)(void*, unsigned, void* const*, const char*, void*, void*);
    int (*clReleaseProgram)(void*);
    void* (*clCreateKernel)(void*, const char*, int*);
    int (*clReleaseKernel)(void*);
    int (*clSetKernelArg)(void*, unsigned, size_t, const void*);
    int (*clEnqueueNDRangeKernel)(void*, void*, unsigned, const size_t*, const size_t*, const size_t*,
                                  unsigned, void*, void*);
  } api;
};

static int find_device(at_gpu* gpu, int number) {
  void* platforms[kMostFound];
  unsigned platform_count = 0;
  if (number < 0 || gpu->api.clGetPlatformIDs(kMostFound, platforms, &platform_count) != 0) return 0;
  const uint64_t types[] = {kTypeGpu, kOtherTypes};
  for (int type = 0; type < 2; ++type) {
    for (unsigned p = 0; p < platform_count && p < kMostFound; ++p) {
      void* devices[kMostFound];
      unsigned count = 0;
      if (gpu->api.clGetDeviceIDs(platforms[p], types[type], kMostFound, devices, &count) != 0) continue;
      if (number < (int)count && number < kMostFound) {
        gpu->platform = platforms[p];
        gpu->device = devices[number];
        return 1;
      }
      number -= (int)count;
      if (number < 0) return 0;
    }
  }
  return 0;
}

autotune_status at_gpu_open(const autotune_options* options, at_gpu** gpu) {
  // Some drivers cannot be woken by two threads at once.
  static pthread_mutex_t waking = PTHREAD_MUTEX_INITIALIZER;
  at_gpu* g = *gpu = calloc(1, sizeof *g);
  if (g == NULL) return AUTOTUNE_OUT_OF_RESOURCES;
  pthread_mutex_lock(&waking);
  g->library = dlopen(options->driver != NULL ? options->driver : "libOpenCL.so.1", RTLD_NOW);
  const int is_there =
      g->library != NULL && AT_IMPORT(g, clGetPlatformIDs) && AT_IMPORT(g, clGetDeviceIDs) &&
      AT_IMPORT(g, clCreateContext) && AT_IMPORT(g, clReleaseContext) && AT_IMPORT(g, clCreateCommandQueue) &&
      AT_IMPORT(g, clReleaseCommandQueue) && AT_IMPORT(g, clFinish) && AT_IMPORT(g, clCreateBuffer) &&
      AT_IMPORT(g, clReleaseMemObject) && AT_IMPORT(g, clEnqueueWriteBuffer) &&
      AT_IMPORT(g, clEnqueueReadBuffer) && AT_IMPORT(g, clCreateProgramWithSource) &&
      AT_IMPORT(g, clBuildProgram) && AT_IMPORT(g, clReleaseProgram) && AT_IMPORT(g, clCreateKernel) &&
      AT_IMPORT(g, clReleaseKernel) && AT_IMPORT(g, clSetKernelArg) && AT_IMPORT(g, clEnqueueNDRangeKernel) &&
      find_device(g, options->device);
  const intptr_t properties[] = {kContextPlatform, (intptr_t)g->platform, 0};
  if (is_there) g->context = g->api.clCreateContext(properties, 1, &g->device, NULL, NULL, NULL);
  if (g->context != NULL) g->queue = g->api.clCreateCommandQueue(g->context, g->device, 0, NULL);
  pthread_mutex_unlock(&waking);
  return !is_there ? AUTOTUNE_NO_DEVICE : g->queue != NULL ? AUTOTUNE_OK : AUTOTUNE_DEVICE_FAILED;
}

void at_gpu_close(at_gpu* gpu) {
  if (gpu != NULL && gpu->queue != NULL) gpu->api.clReleaseCommandQueue(gpu->queue);
  if (gpu != NULL && gpu->context != NULL) gpu->api.clReleaseContext(gpu->context);
  free(gpu);
}

int at_gpu_enter(at_gpu* gpu) { return gpu->queue == NULL; }

int at_gpu_leave(at_gpu* gpu) { return gpu->api.clFinish(gpu->queue); }

int at_gpu_allocate(at_gpu* gpu, size_t bytes, at_memory* memory) {
  *memory = gpu->api.clCreateBuffer(gpu->context, kReadWrite, bytes, NULL, NULL);
  return *memory == 0;
}

void at_gpu_free(at_gpu* gpu, at_memory memory) { gpu->api.clReleaseMemObject(memory); }

int at_gpu_write(at_gpu* gpu, at_memory to, const void* from, size_t bytes) {
  return gpu->api.clEnqueueWriteBuffer(gpu->queue, to, 1, 0, bytes, from, 0, NULL, NULL);
}

int at_gpu_read(at_gpu* gpu, void* to, at_memory from, size_t bytes) {
  return gpu->api.clEnqueueReadBuffer(gpu->queue, from, 1, 0, bytes, to, 0, NULL, NULL);
}

int at_gpu_load(at_gpu* gpu, const unsigned char* code, at_gpu_kernel* kernel) {
  kernel->module = gpu->api.clCreateProgramWithSource(gpu->context, 1, &code, NULL, NULL);
  if (kernel->module == NULL ||
      gpu->api.clBuildProgram(kernel->module, 1, &gpu->device, "-cl-std=CL1.2 -w", NULL, NULL) != 0)
    return 1;
  kernel->entry = gpu->api.clCreateKernel(kernel->module, "tuned_kernel", NULL);
  return kernel->entry == NULL;
}

void at_gpu_unload(at_gpu* gpu, at_gpu_kernel kernel) {
  if (kernel.entry != NULL) gpu->api.clReleaseKernel(kernel.entry);
  gpu->api.clReleaseProgram(kernel.module);
}

int at_gpu_launch(at_gpu* gpu, at_gpu_kernel kernel, const at_launch* launch, at_memory* arguments) {
  for (int i = 0; i < launch->argument_count; ++i) {
    if (gpu->api.clSetKernelArg(kernel.entry, (unsigned)i, sizeof arguments[i], &arguments[i]) != 0) return 1;
  }
  const size_t local = (size_t)launch->threads;
  const size_t global = local * (size_t)launch->items;
  return gpu->api.clEnqueueNDRangeKernel(gpu->queue, kernel.entry, 1, NULL, &global, &local, 0, NULL, NULL);
}
