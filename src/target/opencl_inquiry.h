// What an OpenCL driver says of a device and of an error.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <limits>
#include <string>
#include <string_view>

#include "support/error.h"
#include "target/gpu_facts.h"

namespace autotune::opencl {

// The system does not look for a bare name in the current folder, but the user means a file that is there.
std::string as_loadable(const std::string& library);

// Such as "clFinish failed with OpenCL error -5, CL_OUT_OF_RESOURCES".
std::string describe(cl_int status, std::string_view call);

// These throw EnvironmentError.
void check(cl_int status, std::string_view call);
// `most_units` bounds those of a CPU.
GpuFacts facts_of(const at_opencl& opened, int most_units = std::numeric_limits<int>::max());
// It returns unless the failure that the runtime has noted is for want of a driver or of device `index`.
// `library` is the user's choice, if any.
void diagnose_opening(const at_opencl& own, int index, const std::string& library);

// The runtime's table has only what an exported library needs.
template <typename Function>
Function* imported(at_opencl& own, const char* name) {
  Function* function = nullptr;
  if (!at_import(&own.gpu, name, static_cast<void*>(&function))) {
    at_forget_failure(&own.gpu);
    throw EnvironmentError(std::string("the OpenCL driver has no ") + name,
                           "install one of OpenCL 1.2 or later");
  }
  return function;
}

cl_program program_of(at_opencl& own, const at_gpu_kernel& kernel);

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
  check(get(arguments..., sizeof(Value), static_cast<void*>(&value), nullptr), "a query");
  return value;
}

}  // namespace autotune::opencl
