// The part of OpenCL 1.2 that we use. target/opencl_inquiry.cpp compares it with CL/cl.h.
#ifndef AUTOTUNE_RUNTIME_OPENCL_DRIVER_H
#define AUTOTUNE_RUNTIME_OPENCL_DRIVER_H

#include "runtime/driver.h"

typedef struct _cl_platform_id* at_cl_platform;
typedef struct _cl_device_id* at_cl_device;
typedef struct _cl_context* at_cl_context;
typedef struct _cl_command_queue* at_cl_queue;
typedef struct _cl_mem* at_cl_mem;
typedef struct _cl_program* at_cl_program;
typedef struct _cl_kernel* at_cl_kernel;
typedef struct _cl_event* at_cl_event;

// The last parameters of a query, and of a command.
#define AT_CL_QUERY unsigned what, size_t room, void *value, size_t *size
#define AT_CL_EVENTS unsigned wait_count, const at_cl_event *wait_list, at_cl_event *event

#define AT_OPENCL_FUNCTIONS(F)                                                                              \
  F(int, clGetPlatformIDs, (unsigned, at_cl_platform*, unsigned*))                                          \
  F(int, clGetPlatformInfo, (at_cl_platform, AT_CL_QUERY))                                                  \
  F(int, clGetDeviceIDs, (at_cl_platform, uint64_t type, unsigned, at_cl_device*, unsigned*))               \
  F(int, clGetDeviceInfo, (at_cl_device, AT_CL_QUERY))                                                      \
  F(at_cl_context, clCreateContext,                                                                         \
    (const intptr_t*, unsigned, const at_cl_device*, void (*)(const char*, const void*, size_t, void*),     \
     void*, int*))                                                                                          \
  F(int, clReleaseContext, (at_cl_context))                                                                 \
  F(at_cl_queue, clCreateCommandQueue, (at_cl_context, at_cl_device, uint64_t, int*))                       \
  F(int, clReleaseCommandQueue, (at_cl_queue))                                                              \
  F(int, clFinish, (at_cl_queue))                                                                           \
  F(at_cl_mem, clCreateBuffer, (at_cl_context, uint64_t flags, size_t, void*, int*))                        \
  F(int, clReleaseMemObject, (at_cl_mem))                                                                   \
  F(int, clEnqueueWriteBuffer,                                                                              \
    (at_cl_queue, at_cl_mem, unsigned blocks, size_t offset, size_t, const void*, AT_CL_EVENTS))            \
  F(int, clEnqueueReadBuffer,                                                                               \
    (at_cl_queue, at_cl_mem, unsigned blocks, size_t offset, size_t, void*, AT_CL_EVENTS))                  \
  F(int, clEnqueueFillBuffer,                                                                               \
    (at_cl_queue, at_cl_mem, const void* pattern, size_t, size_t offset, size_t, AT_CL_EVENTS))             \
  F(at_cl_program, clCreateProgramWithSource, (at_cl_context, unsigned, const char**, const size_t*, int*)) \
  F(int, clBuildProgram,                                                                                    \
    (at_cl_program, unsigned, const at_cl_device*, const char*, void (*)(at_cl_program, void*), void*))     \
  F(int, clGetProgramBuildInfo, (at_cl_program, at_cl_device, AT_CL_QUERY))                                 \
  F(int, clReleaseProgram, (at_cl_program))                                                                 \
  F(at_cl_kernel, clCreateKernel, (at_cl_program, const char*, int*))                                       \
  F(int, clGetKernelWorkGroupInfo, (at_cl_kernel, at_cl_device, AT_CL_QUERY))                               \
  F(int, clSetKernelArg, (at_cl_kernel, unsigned, size_t, const void*))                                     \
  F(int, clReleaseKernel, (at_cl_kernel))                                                                   \
  F(int, clEnqueueNDRangeKernel,                                                                            \
    (at_cl_queue, at_cl_kernel, unsigned, const size_t* offset, const size_t* global, const size_t* local,  \
     AT_CL_EVENTS))                                                                                         \
  F(int, clSetEventCallback, (at_cl_event, int, void (*)(at_cl_event, int, void*), void*))                  \
  F(int, clGetEventInfo, (at_cl_event, AT_CL_QUERY))                                                        \
  F(int, clGetEventProfilingInfo, (at_cl_event, AT_CL_QUERY))                                               \
  F(int, clReleaseEvent, (at_cl_event))

// Each is named as in CL/cl.h, with AT_ before it.
#define AT_OPENCL_NUMBERS(N)                  \
  N(CL_BUILD_PROGRAM_FAILURE, -11)            \
  N(CL_CONTEXT_PLATFORM, 0x1084)              \
  N(CL_DEVICE_DOUBLE_FP_CONFIG, 0x1032)       \
  N(CL_DEVICE_SINGLE_FP_CONFIG, 0x101b)       \
  N(CL_DEVICE_TYPE, 0x1000)                   \
  N(CL_DEVICE_TYPE_GPU, 4)                    \
  N(CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128) \
  N(CL_INVALID_WORK_GROUP_SIZE, -54)          \
  N(CL_KERNEL_WORK_GROUP_SIZE, 0x11b0)        \
  N(CL_MEM_READ_WRITE, 1)                     \
  N(CL_OUT_OF_HOST_MEMORY, -6)                \
  N(CL_PROGRAM_BUILD_LOG, 0x1183)             \
  N(CL_QUEUE_PROFILING_ENABLE, 2)

#define AT_ENUMERATE(name, number) AT_##name = (number),
enum { AT_OPENCL_NUMBERS(AT_ENUMERATE) AT_MOST_OPENCL_DEVICES = 256 };
// A driver that refuses to build a kernel for so few has another reason.
enum { AT_FEWEST_OPENCL_THREADS = 16 };
#define AT_CL_DEVICE_TYPE_ALL 0xffffffffU

typedef struct {
  AT_OPENCL_FUNCTIONS(AT_DECLARE)
} at_opencl_api;

typedef struct {
  at_cl_platform platform;
  at_cl_device id;
} at_opencl_device;

typedef struct {
  at_gpu gpu;
  at_opencl_api api;
  unsigned platform_count;
  int device_count;
  at_opencl_device devices[AT_MOST_OPENCL_DEVICES];  // as they are numbered: GPUs come first
  at_opencl_device device;
  at_cl_context context;
  at_cl_queue queue;
} at_opencl;

#endif
