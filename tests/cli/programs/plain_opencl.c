// An OpenCL library that passes all on to the system's, but has no doubles, and notes each build's options in
// the file "options". With ROUGH set, it cannot round a quotient correctly either.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define SYSTEMS(name) ((__typeof__(&name))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void* value, size_t* size) {
  const cl_int status = SYSTEMS(clGetDeviceInfo)(device, what, room, value, size);
  if (what == CL_DEVICE_DOUBLE_FP_CONFIG || (what == CL_DEVICE_SINGLE_FP_CONFIG && getenv("ROUGH") != NULL))
    *(cl_device_fp_config*)value = 0;
  return status;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                      void (*notify)(cl_program, void*), void* data) {
  FILE* file = fopen("options", "a");
  fprintf(file, "%s\n", options);
  fclose(file);
  return SYSTEMS(clBuildProgram)(program, count, devices, options, notify, data);
}
