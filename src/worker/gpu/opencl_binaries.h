// Takes binaries from an OpenCL driver, and gives them back to it in place of their source.
#pragma once

#include "target/opencl_inquiry.h"
#include "worker/gpu/program_binary.h"

namespace autotune::opencl {

// Of the program that the kernel is from, but without its key and its entries.
ProgramBinary binary_of(at_opencl& own, const at_gpu_kernel& kernel);

// False, with no failure noted, if the driver will not have it.
bool load_binary(at_opencl& own, const ProgramBinary& binary, const char* entry, at_gpu_kernel& kernel);

}  // namespace autotune::opencl
