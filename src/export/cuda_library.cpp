#include "export/cuda_library.h"

#include <fmt/core.h>

#include <algorithm>

#include "compile/planner.h"
#include "export/c_text.h"
#include "runtime/c_runtime.h"

namespace autotune::exported {
namespace {

constexpr const char* kCudaDeclarations = R"(
/* @NEEDS@ */

/* This is cudaStream_t and CUstream. */
struct CUstream_st;

/* Queues a call on the stream, and does not wait. The arrays are in the GPU's memory, aligned to 64 bytes as
   cudaMalloc's are, and may be others in each call. Only inputs may overlap. The stream is of the GPU's
   primary context, which is the CUDA runtime's; null is the default stream.

   An instance's calls take turns, whichever streams they are on. But if the stream is being captured, the call
   becomes part of your graph. That must then run neither beside another call of the instance nor after its end. */
autotune_status @NAME@_enqueue(@NAME@_instance* instance, struct CUstream_st* stream@PARAMETERS@);
/* Waits for all that was queued, and returns what @NAME@_run would have for the last call: only here does
   AUTOTUNE_BAD_INPUT show. Any other way to wait will do for the outputs. For a graph of your own, wait for that
   first. */
autotune_status @NAME@_wait(@NAME@_instance* instance);
)";

constexpr const char* kCudaFunctions = R"(
AT_EXPORT autotune_status @NAME@_enqueue(@NAME@_instance* instance, struct CUstream_st* stream@PARAMETERS@) {
  static const char* const names[] = {@NAMES@NULL};
  void* pointers[] = {@POINTERS@NULL};
  if (instance == NULL) return AUTOTUNE_BAD_ARGUMENT;
  return at_enqueue((at_gpu_instance*)instance, stream, @SIZES@, pointers, names);
}

AT_EXPORT autotune_status @NAME@_wait(@NAME@_instance* instance) {
  return instance != NULL ? at_gpu_wait((at_gpu_instance*)instance) : AUTOTUNE_BAD_ARGUMENT;
}
)";

std::string version_text(int version) {
  const int usable = std::max<int>(version, kOldestCudaDriver);
  return fmt::format("{}.{}", usable / 1000, usable % 1000 / 10);
}

}  // namespace

// A cubin loads in every driver of its release, and PTX only in one that is as new as its compiler.
Json CudaParts::needs() const {
  return Json::object({{"architecture", architecture},
                       {"cuda_driver", version_text(nvrtc_version / 1000 * 1000)},
                       {"cuda_driver_for_ptx", version_text(nvrtc_version)},
                       {"shared_bytes", shared_bytes}});
}

std::optional<CudaParts> cuda_parts_of(const model::Executable& executable, const Target& device) {
  if (device.kind != TargetKind::kCuda) return std::nullopt;
  CudaParts parts{device.gpu.architecture, nvrtc_version(cuda_options_for(device))};
  for (const model::CompiledStep& step : executable.distinct_steps) {
    for (size_t i = 0; i < step.launches.size(); ++i) {
      parts.ptx_by_cubin.emplace(step.launches[i].image, step.ptx[i]);
      parts.shared_bytes = std::max(parts.shared_bytes, step.launches[i].shared_bytes);
    }
  }
  return parts;
}

std::string needs_text(const Json& needs) {
  constexpr int64_t kOnEveryCard = 48 << 10;
  const int64_t shared_bytes = needs.at("shared_bytes").as_int();
  const std::string& driver = needs.at("cuda_driver").as_string();
  const std::string& for_ptx = needs.at("cuda_driver_for_ptx").as_string();
  return fmt::format(
      "It needs a GPU of sm_{} or later{}, and a driver of CUDA {} or later{}.",
      needs.at("architecture").as_int(),
      shared_bytes > kOnEveryCard ? fmt::format(" that gives a block {} bytes of shared memory", shared_bytes)
                                  : "",
      driver, for_ptx != driver ? fmt::format(" ({} on a GPU of a later generation)", for_ptx) : "");
}

std::string cuda_declarations(const std::string& name, const ModelInterface& interface,
                              const CudaParts& parts) {
  return filled_in(
      kCudaDeclarations,
      {{"NAME", name}, {"PARAMETERS", interface.on_device().declared}, {"NEEDS", needs_text(parts.needs())}});
}

std::string cuda_functions(const std::string& name, const ModelInterface& interface) {
  return filled_in(kCudaFunctions, {{"NAME", name},
                                    {"PARAMETERS", interface.on_device().declared},
                                    {"POINTERS", interface.on_device().pointers},
                                    {"NAMES", interface.names()},
                                    {"SIZES", interface.given_sizes()}});
}

}  // namespace autotune::exported
