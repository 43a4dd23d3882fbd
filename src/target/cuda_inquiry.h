// What a CUDA driver says of a device and of an error.
#pragma once

#include <string>
#include <string_view>

#include "support/error.h"
#include "target/gpu_facts.h"

namespace autotune::cuda {

// Such as "cuInit failed with CUDA error 100, CUDA_ERROR_NO_DEVICE (no CUDA-capable device is detected)".
std::string describe(const at_cuda_api& api, int result, std::string_view call);
// Those words, with the cure where one is known.
EnvironmentError error_for(const at_cuda_api& api, int result, std::string_view call);

// These throw EnvironmentError.
GpuFacts facts_of(const at_cuda& opened);
// It returns unless the failure that the runtime has noted is for want of a driver or of device `index`.
void diagnose_opening(const at_cuda& own, int index);

}  // namespace autotune::cuda
