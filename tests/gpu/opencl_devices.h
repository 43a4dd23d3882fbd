// The OpenCL devices that tests run on.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "common/drivers.h"
#include "common/temp_dir.h"
#include "support/files.h"
#include "target/presets.h"
#include "worker/device.h"

namespace autotune {

// Null if there is none. PoCL reads the name of its cache once in a process.
inline std::unique_ptr<Device> machines_opencl() {
  static const TempDir cache;
  setenv("POCL_CACHE_DIR", cache.path().c_str(), 1);
  return has_opencl() ? open_device({.kind = TargetKind::kOpenCl}) : nullptr;
}

// A preset's kernels, as far as another device can launch them.
inline Target imitating(const char* preset, const Target& device) {
  Target target = device;
  target.gpu = preset_named(preset)->gpu;
  target.gpu.architecture = device.gpu.architecture;
  target.gpu.max_threads = std::min(target.gpu.max_threads, device.gpu.max_threads);
  target.gpu.shared_bytes = std::min(target.gpu.shared_bytes, device.gpu.shared_bytes);
  return target;
}

// With a Mali's limits. It reports in a file, and its calls succeed whatever it finds.
class Oclgrind {
 public:
  Oclgrind() {
    for (const auto& [name, value] : {std::pair("OCLGRIND_DATA_RACES", "1"),
                                      {"OCLGRIND_UNIFORM_WRITES", "1"},
                                      {"OCLGRIND_CHECK_API", "1"},
                                      {"OCLGRIND_MAX_WGSIZE", "256"},
                                      {"OCLGRIND_LOCAL_MEM_SIZE", "32768"},
                                      {"OCLGRIND_MAX_ERRORS", "1000000"}}) {
      setenv(name, value, 1);
    }
    // Optimised code may switch on a two-bit integer, which Oclgrind 21.10 gets wrong.
    setenv("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable", 1);
    setenv("OCLGRIND_LOG", log_.c_str(), 1);
    if (has_oclgrind())
      device = open_device({.kind = TargetKind::kOpenCl, .opencl_library = kOclgrindLibrary});
  }

  Oclgrind(const Oclgrind&) = delete;
  Oclgrind& operator=(const Oclgrind&) = delete;
  // This runs as the process ends, when freeing a buffer may abort in Oclgrind's race detector.
  ~Oclgrind() { std::ignore = device.release(); }

  // Since it was last asked.
  std::string findings() {
    const std::string all = read_file(log_);
    return all.substr(std::exchange(reported_, all.size()), 2000);
  }

  std::unique_ptr<Device> device;

 private:
  TempDir folder_;
  std::string log_ = folder_.file("findings");
  size_t reported_ = 0;
};

// One for all tests, since its log is opened once in a process.
inline Oclgrind& oclgrind() {
  static Oclgrind instance;
  return instance;
}

}  // namespace autotune
