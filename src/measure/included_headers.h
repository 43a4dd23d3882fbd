// The headers that a user's kernel finds through -I. NVRTC and OpenCL's drivers do not list what they
// read, so the #include lines are followed here, whatever #if they are under.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "task/kernel_instance.h"

namespace autotune {

// Absolute paths. The task's own files are not among them. Where a macro gives the name, all that it may
// stand for are.
std::vector<std::string> included_headers(const UserKernel& kernel, const KernelInstance& instance);

// Where the task's own files look with `__has_include`, in any language. A header that appears there changes
// the program, and no compiler lists one that is absent.
std::vector<std::string> tested_headers(const UserKernel& kernel, const KernelInstance& instance);

// As preprocessed_source, with those spliced in too, for a driver on a machine that lacks them.
std::string self_contained_source(const UserKernel& kernel, const KernelInstance& instance);

// For a compiler that finds them itself: as a rule the preprocessed_source. But it cannot know that a spliced
// header with `#pragma once` has been read, so if they include one, they are spliced in too and added to
// `reads`.
std::string compilable_source(const UserKernel& kernel, const KernelInstance& instance,
                              std::set<std::string>* reads = nullptr);

}  // namespace autotune
