// Describes a GPU from inside a host program, which has no worker to ask.
#pragma once

#include "target/presets.h"

namespace autotune {

// Of a CUDA or OpenCL device of this machine: the target that "autotune tune" logs for it. It sets no
// variable and starts no process. Throws EnvironmentError, or InputError for a preset.
Target describe_gpu(const TargetChoice& choice);

}  // namespace autotune
