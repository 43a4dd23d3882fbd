// From a config of a user's kernel to the Plan that a device runs.
#pragma once

#include "compile/planner.h"
#include "measure/c_compiler.h"
#include "task/user_kernel.h"

namespace autotune {

// The only kind of device that can run it.
TargetKind target_kind_for(Language language);

// With no code yet. Its buffers are the arguments, in order, and KernelData completes them. Throws InputError
// if a launch size or a scalar cannot be evaluated.
Plan outline_plan(const UserKernel& kernel, const Point& member);

// OpenCL stays source, for the device's driver to compile. Throws SourceRefused and EnvironmentError.
Binary compile_plan(Plan outline, const UserKernel& kernel, const Point& member, const Target& target,
                    const std::string& c_compiler);

}  // namespace autotune
