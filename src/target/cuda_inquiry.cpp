#include "target/cuda_inquiry.h"

#include <fmt/core.h>

#include <algorithm>

#include "target/cuda_numbers.h"

namespace autotune::cuda {
namespace {

// A Jetson's driver comes only with JetPack, and it may have no nvidia-smi.
constexpr const char* kInstallNvidiaDriver =
    "install NVIDIA's driver, 470 or later, or on a Jetson, JetPack 5 or later; a container needs --gpus, or "
    "on a Jetson, --runtime nvidia";
constexpr const char* kExposeDevice =
    "see that the machine has an NVIDIA GPU with its driver, that CUDA_VISIBLE_DEVICES does not hide it, and "
    "on a Jetson, that you are in the group \"video\"";
constexpr int64_t kLeastCacheBytes = 256 << 10;

const char* cure_for(int result) {
  switch (result) {
    case kStubLibrary:
      return "this libcuda is the toolkit's stub; take the stubs folder out of LD_LIBRARY_PATH, so that the "
             "driver's is found";
    case kNoDevice: return kExposeDevice;
    case kDeviceUnavailable: return "another process has the GPU to itself; end it, or wait for it";
    case kSystemDriverMismatch:
    case kCompatNotSupportedOnDevice:
      return "libcuda and the kernel's module differ; reboot, take any compat folder out of LD_LIBRARY_PATH, "
             "or install the driver (on a Jetson, JetPack) again";
    default: return "";
  }
}

void check(const at_cuda_api& api, int result, std::string_view call) {
  if (result != kSuccess) throw error_for(api, result, call);
}

class Inquiry {
 public:
  explicit Inquiry(const at_cuda& own) : api_(own.api), device_(own.device), version_(own.version) {}

  GpuFacts facts() const {
    char name[256] = {};
    check(api_, api_.cuDeviceGetName(name, sizeof name - 1, device_), "cuDeviceGetName");
    size_t memory = 0;
    check(api_, api_.cuDeviceTotalMem_v2(&memory, device_), "cuDeviceTotalMem");
    return {.target = {.model = name,
                       .last_level_bytes = std::max<int64_t>(get(kL2CacheSize), kLeastCacheBytes),
                       .memory_bytes = static_cast<int64_t>(memory),
                       .kind = TargetKind::kCuda,
                       .gpu = limits()},
            .max_grid = {get(kMaxGridDimX), get(kMaxGridDimY), get(kMaxGridDimZ)},
            .max_block = {get(kMaxBlockDimX), get(kMaxBlockDimY), get(kMaxBlockDimZ)},
            .max_shared_bytes = get(kMaxSharedMemoryPerBlock)};
  }

 private:
  int get(DeviceAttribute attribute) const {
    int value = 0;
    check(api_, api_.cuDeviceGetAttribute(&value, attribute, device_),
          fmt::format("cuDeviceGetAttribute({})", static_cast<int>(attribute)));
    return value;
  }

  // Some devices do not tell their clocks, which only order the space.
  double get_or_zero(DeviceAttribute attribute) const {
    int value = 0;
    return api_.cuDeviceGetAttribute(&value, attribute, device_) == kSuccess ? value : 0;
  }

  GpuLimits limits() const {
    GpuLimits gpu{.driver_release = version_ / 1000,
                  .units = get(kMultiprocessorCount),
                  .warp = get(kWarpSize),
                  .max_threads = get(kMaxThreadsPerBlock),
                  .threads_per_unit = get(kMaxThreadsPerMultiprocessor),
                  .blocks_per_unit = get(kMaxBlocksPerMultiprocessor),
                  .registers_per_unit = get(kMaxRegistersPerBlock),  // half a unit's on some Jetsons
                  .shared_bytes = get(kMaxSharedMemoryPerBlock),
                  .dynamic_shared_bytes = get(kMaxSharedMemoryPerBlockOptin),
                  .shared_per_unit = get(kMaxSharedMemoryPerMultiprocessor),
                  .max_blocks = get(kMaxGridDimX)};
    gpu.architecture = 10 * get(kComputeCapabilityMajor) + get(kComputeCapabilityMinor);
    const bool is_narrow = gpu.architecture == 60 || (gpu.architecture >= 70 && gpu.architecture <= 80);
    const double lanes = is_narrow ? 64 : 128;
    if (const double flops = 2e3 * get_or_zero(kClockRate) * lanes * gpu.units; flops > 0) gpu.flops = flops;
    const double bits = 2e3 * get_or_zero(kMemoryClockRate) * get_or_zero(kGlobalMemoryBusWidth);
    if (bits > 0) gpu.bandwidth = bits / 8;
    return gpu;
  }

  const at_cuda_api& api_;
  int device_;
  int version_;
};

}  // namespace

std::string describe(const at_cuda_api& api, int result, std::string_view call) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &meaning);
  std::string text = fmt::format("{} failed with CUDA error {}", call, result);
  if (name != nullptr && meaning != nullptr) text += fmt::format(", {} ({})", name, meaning);
  return text;
}

EnvironmentError error_for(const at_cuda_api& api, int result, std::string_view call) {
  return EnvironmentError(describe(api, result, call), cure_for(result));
}

GpuFacts facts_of(const at_cuda& opened) { return Inquiry(opened).facts(); }

void diagnose_opening(const at_cuda& own, int index) {
  const at_failure& failure = own.gpu.failure;
  const auto& [cause, call, code, number, text, launch, is_first_launch] = failure;
  if (cause == AT_NO_LIBRARY)
    throw EnvironmentError("there is no CUDA driver: " + text_of(failure), kInstallNvidiaDriver);
  if (cause == AT_NO_START) {
    const std::string cure = cure_for(code);
    throw EnvironmentError("the CUDA driver does not start: " + describe(own.api, code, call),
                           cure.empty() ? kExposeDevice : cure);
  }
  if (cause == AT_NO_SUCH_DEVICE) {
    throw EnvironmentError(
        fmt::format("there is no device cuda:{}; the driver has {}", index, number),
        number == 0 ? kExposeDevice : "devices count from 0; \"autotune doctor\" lists them");
  }
  if (cause == AT_OLD_DRIVER) throw EnvironmentError(text_of(failure), kInstallNvidiaDriver);
}

}  // namespace autotune::cuda
