#include "target/gpu.h"

#include <cstdlib>
#include <memory>

#include "runtime/instance.h"
#include "target/cuda_inquiry.h"
#include "target/host.h"
#include "target/opencl_inquiry.h"
#include "target/opencl_threads.h"

namespace autotune {
namespace {

using OpenGpu = std::unique_ptr<at_gpu, decltype(&at_gpu_close)>;

// A failure is noted in the result. Closing it leaves the driver loaded, so it can be opened again.
OpenGpu try_to_open(const at_driver& driver, const std::string& library, int index) {
  at_gpu* opened = nullptr;
  const autotune_status status =
      at_gpu_open(&driver, library.empty() ? nullptr : library.c_str(), index, false, &opened);
  if (opened == nullptr) throw EnvironmentError(at_status_text(status));
  return {opened, at_gpu_close};
}

Target describe_cuda(int index) {
  const OpenGpu gpu = try_to_open(at_cuda_driver, "", index);
  const auto& own = *reinterpret_cast<const at_cuda*>(gpu.get());
  const at_failure& failure = gpu->failure;
  cuda::diagnose_opening(own, index);
  if (failure.cause == AT_CALL_FAILED) throw cuda::error_for(own.api, failure.code, failure.call);
  if (failure.cause != AT_NO_FAILURE) throw GpuFailed(failure, "");
  return cuda::facts_of(own).target;
}

Target describe_opencl(int index, const std::string& library) {
  const OpenGpu gpu = try_to_open(at_opencl_driver, library, index);
  auto& own = *reinterpret_cast<at_opencl*>(gpu.get());
  const at_failure& failure = gpu->failure;
  opencl::diagnose_opening(own, index, library);
  if (failure.cause == AT_CALL_FAILED) opencl::check(failure.code, failure.call);
  if (failure.cause != AT_NO_FAILURE) throw GpuFailed(failure, "");

  GpuFacts facts = opencl::facts_of(own);
  // The units are part of the identity, and a worker sets this variable to the allowed cores.
  if (facts.is_pocl_on_cpu && std::getenv("POCL_MAX_PTHREAD_COUNT") == nullptr)
    facts = opencl::facts_of(own, detect_host().target.threads);
  facts.target.gpu.max_threads = opencl::threads_for_any_kernel(own, facts.target.gpu);
  return facts.target;
}

}  // namespace

Target describe_gpu(const TargetChoice& choice) {
  expect(choice.kind != TargetKind::kCpu, "a CPU is described by detect_host");
  require_real_device(choice);
  return choice.kind == TargetKind::kCuda
             ? describe_cuda(choice.index)
             : describe_opencl(choice.index, opencl::as_loadable(choice.opencl_library));
}

}  // namespace autotune
