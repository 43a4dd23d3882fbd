// The provider's options, which docs/onnxruntime.md lists.
#pragma once

#include <string>

#include "api/compiler.h"
#include "parts/claims.h"
#include "provider/ort.h"

namespace autotune::provider {

struct Settings {
  api::CompilerOptions compiler;
  parts::Take take = parts::Take::kPaying;
  bool takes_bodies = true;
  bool explains = false;
  std::string workload;  // an absolute path, or nothing
};

// Throws InputError.
Settings settings_in(const OrtSessionOptions* options);

}  // namespace autotune::provider
