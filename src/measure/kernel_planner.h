// From a config of a user's kernel to the Plan that a device runs.
#pragma once

#include <optional>

#include "compile/planner.h"
#include "measure/c_compiler.h"
#include "task/kernel_instance.h"

namespace autotune {

// The only kind of device that can run it.
TargetKind target_kind_for(Language language);

struct KernelBuild {
  const UserKernel& kernel;
  KernelInstance instance;
  const Target& target;
  std::string cc;         // as --cc names it; empty for the usual one
  bool is_check = false;  // then the plan ends with one more buffer, for what it returns
};

struct BuiltKernel {
  // Of one launch. On a CPU the code is the whole library, and the rest is not known.
  struct Figures {
    int64_t code_bytes = 0;
    std::optional<CudaCode::Entry> cuda;
  };

  Binary binary;  // its buffers are the arguments, in order, and KernelData completes them
  std::vector<Figures> launches;
};

// With no code, and a launch for each of the instance's.
Plan outline_plan(const KernelInstance& instance);

// OpenCL stays source, for the device's driver to compile. Throws InputError if the arguments do not suit the
// function, SourceRefused and EnvironmentError; `trace` is then filled in as far as it is known.
BuiltKernel build_kernel(const KernelBuild& job, BuildTrace& trace);

}  // namespace autotune
