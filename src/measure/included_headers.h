// The headers that a user's GPU kernel finds through -I. NVRTC and OpenCL's drivers do not list what they
// read, so the #include lines are followed here, whatever #if they are under.
#pragma once

#include <string>
#include <vector>

#include "task/kernel_instance.h"

namespace autotune {

// Absolute paths. The task's own files are not among them.
std::vector<std::string> included_headers(const UserKernel& kernel, const KernelInstance& instance);

// As preprocessed_source, with those spliced in too, for a driver on a machine that lacks them.
std::string self_contained_source(const UserKernel& kernel, const KernelInstance& instance);

}  // namespace autotune
