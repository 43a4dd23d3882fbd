#include "worker/gpu/driver_files.h"

#include <cstdlib>
#include <filesystem>

#include "support/error.h"

namespace autotune {
namespace {

constexpr const char* kFolderVariable = "POCL_CACHE_DIR";

}  // namespace

DriverFiles::DriverFiles() {
  setenv("CUDA_CACHE_DISABLE", "1", 0);
  setenv("MESA_SHADER_CACHE_DISABLE", "true", 0);
  if (std::getenv(kFolderVariable) != nullptr) return;

  const char* chosen = std::getenv("TMPDIR");
  const std::string parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  std::string folder = parent + "/autotune-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    throw EnvironmentError("cannot make a folder for the OpenCL driver in " + parent + ": " + errno_text(),
                           "set TMPDIR to a folder that can be written");
  }
  folder_ = std::move(folder);
  setenv(kFolderVariable, folder_.c_str(), 1);
  setenv("POCL_KERNEL_CACHE", "0", 0);
}

DriverFiles::~DriverFiles() {
  if (folder_.empty()) return;
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
  unsetenv(kFolderVariable);
}

}  // namespace autotune
