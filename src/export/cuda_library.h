// What a model's library has only for CUDA: PTX, the versions that it needs, and calls on a stream.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "compile/executable.h"
#include "export/model_interface.h"

namespace autotune::exported {

// It points into its Executable.
struct CudaParts {
  int architecture = 0;
  int nvrtc_version = 0;
  std::map<std::string_view, std::string_view> ptx_by_cubin;
  int64_t shared_bytes = 0;  // the most that a launch asks for

  // For the manifest.
  Json needs() const;
};

// Nothing for another kind of device.
std::optional<CudaParts> cuda_parts_of(const model::Executable& executable, const Target& device);

// Those needs, for people.
std::string needs_text(const Json& needs);

std::string cuda_declarations(const std::string& name, const ModelInterface& interface,
                              const CudaParts& parts);
std::string cuda_functions(const std::string& name, const ModelInterface& interface);

}  // namespace autotune::exported
