// The part of OpenCL 1.2 that we use, and the finding and describing of a device.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <string>
#include <string_view>

#include "support/shared_library.h"
#include "worker/gpu/driver.h"

namespace autotune::opencl {

#define AUTOTUNE_IMPORT_OPENCL(name) AUTOTUNE_IMPORT(name, decltype(::name))

struct Api {
  SharedLibrary library;

  AUTOTUNE_IMPORT_OPENCL(clGetPlatformIDs);
  AUTOTUNE_IMPORT_OPENCL(clGetPlatformInfo);
  AUTOTUNE_IMPORT_OPENCL(clGetDeviceIDs);
  AUTOTUNE_IMPORT_OPENCL(clGetDeviceInfo);
  AUTOTUNE_IMPORT_OPENCL(clCreateContext);
  AUTOTUNE_IMPORT_OPENCL(clReleaseContext);
  AUTOTUNE_IMPORT_OPENCL(clCreateCommandQueue);
  AUTOTUNE_IMPORT_OPENCL(clReleaseCommandQueue);
  AUTOTUNE_IMPORT_OPENCL(clFinish);

  AUTOTUNE_IMPORT_OPENCL(clCreateBuffer);
  AUTOTUNE_IMPORT_OPENCL(clReleaseMemObject);
  AUTOTUNE_IMPORT_OPENCL(clEnqueueWriteBuffer);
  AUTOTUNE_IMPORT_OPENCL(clEnqueueReadBuffer);
  AUTOTUNE_IMPORT_OPENCL(clEnqueueFillBuffer);

  AUTOTUNE_IMPORT_OPENCL(clCreateProgramWithSource);
  AUTOTUNE_IMPORT_OPENCL(clBuildProgram);
  AUTOTUNE_IMPORT_OPENCL(clGetProgramBuildInfo);
  AUTOTUNE_IMPORT_OPENCL(clReleaseProgram);
  AUTOTUNE_IMPORT_OPENCL(clCreateKernel);
  AUTOTUNE_IMPORT_OPENCL(clGetKernelWorkGroupInfo);
  AUTOTUNE_IMPORT_OPENCL(clSetKernelArg);
  AUTOTUNE_IMPORT_OPENCL(clReleaseKernel);
  AUTOTUNE_IMPORT_OPENCL(clEnqueueNDRangeKernel);

  AUTOTUNE_IMPORT_OPENCL(clSetEventCallback);
  AUTOTUNE_IMPORT_OPENCL(clGetEventInfo);
  AUTOTUNE_IMPORT_OPENCL(clGetEventProfilingInfo);
  AUTOTUNE_IMPORT_OPENCL(clReleaseEvent);
};

struct Device {
  cl_platform_id platform = nullptr;
  cl_device_id id = nullptr;
  GpuFacts facts;
  bool compiles_at_first_launch = false;
};

// Such as "clFinish failed with OpenCL error -5, CL_OUT_OF_RESOURCES".
std::string describe(cl_int status, std::string_view call);

// These throw EnvironmentError.
void check(cl_int status, std::string_view call);
Api load_api(const std::string& library);
Device find_device(const Api& api, int index);

// A text of unknown length, from one of the clGet...Info functions and its leading arguments.
template <typename Get, typename... Arguments>
std::string text_from(Get get, Arguments... arguments) {
  size_t size = 0;
  if (get(arguments..., 0, nullptr, &size) != CL_SUCCESS) return {};
  std::string text(size, '\0');
  get(arguments..., size, text.data(), nullptr);
  std::erase(text, '\0');
  return text;
}

// Likewise a number.
template <typename Value, typename Get, typename... Arguments>
Value value_from(Get get, Arguments... arguments) {
  Value value{};
  check(get(arguments..., sizeof value, &value, nullptr), "a query");
  return value;
}

}  // namespace autotune::opencl
