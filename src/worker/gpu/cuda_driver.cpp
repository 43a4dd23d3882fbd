// A GPU through the CUDA driver's API. All work goes to the default stream, which keeps it in order.
#include <fmt/core.h>

#include <algorithm>

#include "worker/gpu/cuda_api.h"
#include "worker/gpu/driver.h"

namespace autotune {
namespace {

constexpr const char* kInstallNvidiaDriver =
    "install NVIDIA's driver, 525 or later, and see that nvidia-smi lists the card; a container needs --gpus";
constexpr int kOldestRelease = 12;
constexpr int64_t kLeastCacheBytes = 256 << 10;

std::string describe(const cuda::Api& api, cuda::Result result, std::string_view call) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &meaning);
  std::string text = fmt::format("{} failed with CUDA error {}", call, static_cast<int>(result));
  if (name != nullptr && meaning != nullptr) text += fmt::format(", {} ({})", name, meaning);
  return text;
}

const char* cure_for(cuda::Result result) {
  switch (result) {
    case cuda::kStubLibrary:
      return "this libcuda is the toolkit's stub; install NVIDIA's driver, and take the stubs folder out of "
             "LD_LIBRARY_PATH";
    case cuda::kNoDevice:
      return "install NVIDIA's driver, see that nvidia-smi lists the card, and that CUDA_VISIBLE_DEVICES "
             "does not hide it";
    case cuda::kDeviceUnavailable: return "another process has the card to itself; see nvidia-smi";
    case cuda::kSystemDriverMismatch:
    case cuda::kCompatNotSupportedOnDevice:
      return "libcuda and the kernel's module differ; reboot, or install NVIDIA's driver again";
    default: return "";
  }
}

// A kernel's fault shows at some later call, and at every call after that until the process ends.
void check(const cuda::Api& api, cuda::Result result, std::string_view call) {
  switch (result) {
    case cuda::kSuccess: return;
    case cuda::kLaunchTimeout: throw DeviceFailed({FaultKind::kTimedOut, describe(api, result, call)});
    case cuda::kIllegalAddress:
    case cuda::kAssert:
    case cuda::kHardwareStackError:
    case cuda::kIllegalInstruction:
    case cuda::kMisalignedAddress:
    case cuda::kInvalidAddressSpace:
    case cuda::kInvalidPc:
    case cuda::kLaunchFailed:
    case cuda::kUnknown: throw DeviceFailed({FaultKind::kCrashed, describe(api, result, call)});
    default: throw EnvironmentError(describe(api, result, call), cure_for(result));
  }
}

cuda::Api start_driver() {
  SharedLibrary library("libcuda.so.1");
  if (!library) throw EnvironmentError("there is no CUDA driver: " + library.error(), kInstallNvidiaDriver);
  cuda::Api api{std::move(library)};
  if (const cuda::Result result = api.cuInit(0); result != cuda::kSuccess) {
    const std::string cure = cure_for(result);
    throw EnvironmentError("the CUDA driver does not start: " + describe(api, result, "cuInit"),
                           cure.empty() ? kInstallNvidiaDriver : cure);
  }
  return api;
}

int release_of(const cuda::Api& api) {
  int version = 0;
  check(api, api.cuDriverGetVersion(&version), "cuDriverGetVersion");
  if (version / 1000 < kOldestRelease) {
    throw EnvironmentError(fmt::format("the driver is of CUDA {}.{}, and NVRTC's code needs CUDA {} or later",
                                       version / 1000, version % 1000 / 10, kOldestRelease),
                           kInstallNvidiaDriver);
  }
  return version / 1000;
}

cuda::Device find_device(const cuda::Api& api, int index) {
  int count = 0;
  check(api, api.cuDeviceGetCount(&count), "cuDeviceGetCount");
  if (index >= count) {
    throw EnvironmentError(
        fmt::format("there is no device cuda:{}; the driver has {}", index, count),
        count == 0 ? cure_for(cuda::kNoDevice) : "devices count from 0; see nvidia-smi -L");
  }
  cuda::Device device = 0;
  check(api, api.cuDeviceGet(&device, index), "cuDeviceGet");
  return device;
}

class Inquiry {
 public:
  Inquiry(const cuda::Api& api, cuda::Device device) : api_(api), device_(device) {}

  GpuFacts facts() const {
    char name[256] = {};
    check(api_, api_.cuDeviceGetName(name, sizeof name - 1, device_), "cuDeviceGetName");
    size_t memory = 0;
    check(api_, api_.cuDeviceTotalMem_v2(&memory, device_), "cuDeviceTotalMem");
    return {.target = {.model = name,
                       .last_level_bytes = std::max<int64_t>(get(cuda::kL2CacheSize), kLeastCacheBytes),
                       .memory_bytes = static_cast<int64_t>(memory),
                       .kind = TargetKind::kCuda,
                       .gpu = limits()},
            .max_grid = {get(cuda::kMaxGridDimX), get(cuda::kMaxGridDimY), get(cuda::kMaxGridDimZ)},
            .max_block = {get(cuda::kMaxBlockDimX), get(cuda::kMaxBlockDimY), get(cuda::kMaxBlockDimZ)},
            .max_shared_bytes = get(cuda::kMaxSharedMemoryPerBlock)};
  }

 private:
  int get(cuda::DeviceAttribute attribute) const {
    int value = 0;
    check(api_, api_.cuDeviceGetAttribute(&value, attribute, device_),
          fmt::format("cuDeviceGetAttribute({})", static_cast<int>(attribute)));
    return value;
  }

  // Some devices do not tell their clocks, which only order the space.
  double get_or_zero(cuda::DeviceAttribute attribute) const {
    int value = 0;
    return api_.cuDeviceGetAttribute(&value, attribute, device_) == cuda::kSuccess ? value : 0;
  }

  GpuLimits limits() const {
    GpuLimits gpu{.driver_release = release_of(api_),
                  .units = get(cuda::kMultiprocessorCount),
                  .warp = get(cuda::kWarpSize),
                  .max_threads = get(cuda::kMaxThreadsPerBlock),
                  .threads_per_unit = get(cuda::kMaxThreadsPerMultiprocessor),
                  .blocks_per_unit = get(cuda::kMaxBlocksPerMultiprocessor),
                  .registers_per_unit = get(cuda::kMaxRegistersPerBlock),  // half a unit's on some Jetsons
                  .shared_bytes = get(cuda::kMaxSharedMemoryPerBlock),
                  .shared_per_unit = get(cuda::kMaxSharedMemoryPerMultiprocessor),
                  .max_blocks = get(cuda::kMaxGridDimX)};
    gpu.architecture = 10 * get(cuda::kComputeCapabilityMajor) + get(cuda::kComputeCapabilityMinor);
    const bool is_narrow = gpu.architecture == 60 || (gpu.architecture >= 70 && gpu.architecture <= 80);
    const double lanes = is_narrow ? 64 : 128;
    if (const double flops = 2e3 * get_or_zero(cuda::kClockRate) * lanes * gpu.units; flops > 0)
      gpu.flops = flops;
    const double bits = 2e3 * get_or_zero(cuda::kMemoryClockRate) * get_or_zero(cuda::kGlobalMemoryBusWidth);
    if (bits > 0) gpu.bandwidth = bits / 8;
    return gpu;
  }

  const cuda::Api& api_;
  cuda::Device device_;
};

class CudaMemory final : public GpuMemory {
 public:
  CudaMemory(const cuda::Api& api, int64_t bytes) : api_(api) {
    check(api_, api_.cuMemAlloc_v2(&pointer_, bytes),
          "cuMemAlloc of " + format_bytes(static_cast<double>(bytes)));
  }
  CudaMemory(const CudaMemory&) = delete;
  CudaMemory& operator=(const CudaMemory&) = delete;
  ~CudaMemory() override { api_.cuMemFree_v2(pointer_); }

  void write(int64_t offset, std::span<const std::byte> bytes) override {
    check(api_, api_.cuMemcpyHtoD_v2(pointer_ + offset, bytes.data(), bytes.size()), "cuMemcpyHtoD");
  }
  void read(int64_t offset, std::span<std::byte> bytes) const override {
    check(api_, api_.cuMemcpyDtoH_v2(bytes.data(), pointer_ + offset, bytes.size()), "cuMemcpyDtoH");
  }
  void fill(int64_t bytes, uint8_t value) override {
    check(api_, api_.cuMemsetD8_v2(pointer_, value, bytes), "cuMemsetD8");
  }

  void* as_argument() { return &pointer_; }

 private:
  const cuda::Api& api_;
  cuda::Pointer pointer_ = 0;
};

void* address_of(const std::variant<GpuMemory*, std::string>& argument) {
  if (const auto* scalar = std::get_if<std::string>(&argument)) return const_cast<char*>(scalar->data());
  return static_cast<CudaMemory*>(std::get<GpuMemory*>(argument))->as_argument();
}

template <typename Object>
using Owned = std::unique_ptr<Object, cuda::Result (*)(Object*)>;

struct CudaKernel final : GpuKernel {
  explicit CudaKernel(Owned<CUmod_st> owner) : owner(std::move(owner)) {}

  Owned<CUmod_st> owner;
  cuda::Function function = nullptr;
};

// The one that libraries such as cuBLAS use too.
class PrimaryContext {
 public:
  PrimaryContext(const cuda::Api& api, cuda::Device device) : api_(api), device_(device) {
    cuda::Context context = nullptr;
    check(api_, api_.cuDevicePrimaryCtxRetain(&context, device_), "cuDevicePrimaryCtxRetain");
    check(api_, api_.cuCtxSetCurrent(context), "cuCtxSetCurrent");
  }
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext() { api_.cuDevicePrimaryCtxRelease_v2(device_); }

 private:
  const cuda::Api& api_;
  cuda::Device device_;
};

class CudaDriver final : public GpuDriver {
 public:
  explicit CudaDriver(int index)
      : api_(start_driver()),
        device_(find_device(api_, index)),
        facts_(Inquiry(api_, device_).facts()),
        context_(api_, device_),
        start_(new_event()),
        end_(new_event()) {}

  const GpuFacts& facts() const override { return facts_; }

  std::unique_ptr<GpuMemory> allocate(int64_t bytes) override {
    return std::make_unique<CudaMemory>(api_, bytes);
  }

  std::unique_ptr<GpuKernel> load(const Launch& launch) override {
    const std::string& entry = launch.entry;
    cuda::Module loaded = nullptr;
    check(api_, api_.cuModuleLoadData(&loaded, launch.image.data()), "cuModuleLoadData");
    auto kernel = std::make_unique<CudaKernel>(Owned<CUmod_st>(loaded, api_.cuModuleUnload));
    const cuda::Result result = api_.cuModuleGetFunction(&kernel->function, loaded, entry.c_str());
    if (result == cuda::kNotFound)
      throw DeviceFailed({FaultKind::kCompilerRefused, "the code has no kernel named " + entry});
    check(api_, result, "cuModuleGetFunction");
    kernel->max_threads = attribute_of(kernel->function, cuda::kFunctionMaxThreadsPerBlock);
    kernel->shared_bytes = attribute_of(kernel->function, cuda::kFunctionSharedSizeBytes);
    return kernel;
  }

  void write_symbol(GpuKernel& kernel, const std::string& name, std::span<const std::byte> bytes) override {
    cuda::Pointer address = 0;
    size_t size = 0;
    const cuda::Result result = api_.cuModuleGetGlobal_v2(
        &address, &size, static_cast<CudaKernel&>(kernel).owner.get(), name.c_str());
    if (result == cuda::kNotFound) return;  // a knob may have compiled it out
    check(api_, result, "cuModuleGetGlobal");
    if (size < bytes.size()) {
      throw DeviceFailed(
          {FaultKind::kUnlaunchable,
           fmt::format("the variable {} has {} bytes, and its argument {}", name, size, bytes.size())});
    }
    check(api_, api_.cuMemcpyHtoD_v2(address, bytes.data(), bytes.size()), "cuMemcpyHtoD");
  }

  Seconds run(std::span<const GpuLaunch> launches, int64_t times) override {
    std::vector<std::vector<void*>> arguments(launches.size());
    for (size_t i = 0; i < launches.size(); ++i) {
      for (const auto& argument : launches[i].arguments) arguments[i].push_back(address_of(argument));
      allow_shared_bytes(launches[i]);
    }
    check(api_, api_.cuEventRecord(start_.get(), nullptr), "cuEventRecord");
    for (int64_t time = 0; time < times; ++time) {
      for (size_t i = 0; i < launches.size(); ++i) enqueue(launches[i], arguments[i].data());
    }
    check(api_, api_.cuEventRecord(end_.get(), nullptr), "cuEventRecord");
    check(api_, api_.cuEventSynchronize(end_.get()), "cuEventSynchronize");
    float milliseconds = 0;
    check(api_, api_.cuEventElapsedTime(&milliseconds, start_.get(), end_.get()), "cuEventElapsedTime");
    return 1e-3 * milliseconds;
  }

 private:
  Owned<CUevent_st> new_event() const {
    cuda::Event event = nullptr;
    check(api_, api_.cuEventCreate(&event, 0), "cuEventCreate");
    return {event, api_.cuEventDestroy_v2};
  }

  int attribute_of(cuda::Function function, cuda::FunctionAttribute attribute) const {
    int value = 0;
    check(api_, api_.cuFuncGetAttribute(&value, attribute, function), "cuFuncGetAttribute");
    return value;
  }

  // A kernel must ask for more than the usual limit.
  void allow_shared_bytes(const GpuLaunch& launch) const {
    const int64_t total = launch.shared_bytes + launch.kernel->shared_bytes;
    if (total <= facts_.max_shared_bytes) return;
    const cuda::Result result = api_.cuFuncSetAttribute(
        static_cast<const CudaKernel&>(*launch.kernel).function, cuda::kFunctionMaxDynamicSharedSizeBytes,
        static_cast<int>(launch.shared_bytes));
    if (result == cuda::kInvalidValue)
      throw DeviceFailed({FaultKind::kUnlaunchable,
                          fmt::format("this device cannot give a block {} bytes of shared memory", total)});
    check(api_, result, "cuFuncSetAttribute");
  }

  void enqueue(const GpuLaunch& launch, void** arguments) const {
    const auto& [name, kernel, grid, block, shared_bytes, values] = launch;
    const cuda::Result result =
        api_.cuLaunchKernel(static_cast<const CudaKernel&>(*kernel).function, grid.x, grid.y, grid.z, block.x,
                            block.y, block.z, shared_bytes, nullptr, arguments, nullptr);
    if (result == cuda::kLaunchOutOfResources || result == cuda::kInvalidValue) {
      throw DeviceFailed({FaultKind::kUnlaunchable, describe(api_, result, "cuLaunchKernel")});
    }
    check(api_, result, "cuLaunchKernel");
  }

  cuda::Api api_;
  cuda::Device device_;
  GpuFacts facts_;
  PrimaryContext context_;
  Owned<CUevent_st> start_;
  Owned<CUevent_st> end_;
};

}  // namespace

std::unique_ptr<GpuDriver> open_cuda(int index) { return std::make_unique<CudaDriver>(index); }

}  // namespace autotune
