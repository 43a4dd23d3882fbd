#include "worker/gpu/driver_files.h"

#include <cstdlib>

namespace autotune {
namespace {

constexpr const char* kFolderVariable = "POCL_CACHE_DIR";

}  // namespace

DriverFiles::DriverFiles() {
  setenv("CUDA_CACHE_DISABLE", "1", 0);
  setenv("MESA_SHADER_CACHE_DISABLE", "true", 0);
  if (std::getenv(kFolderVariable) != nullptr) return;

  folder_.emplace("the OpenCL driver");
  setenv(kFolderVariable, folder_->path().c_str(), 1);
  setenv("POCL_KERNEL_CACHE", "0", 0);
}

DriverFiles::~DriverFiles() {
  if (folder_) unsetenv(kFolderVariable);
}

}  // namespace autotune
