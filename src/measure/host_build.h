// A user's kernel in C, C++ or Fortran to a shared library, with its arguments checked against the types in
// the compiler's debugging information. Each source is compiled by itself, so each lists the files that it
// read.
#pragma once

#include <string>

#include "measure/kernel_planner.h"

namespace autotune {

// The library's bytes. `outline` is the job's. Throws as build_kernel does.
std::string build_library(const KernelBuild& job, const Plan& outline, BuildTrace& trace);

}  // namespace autotune
