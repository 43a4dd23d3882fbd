#include "target/opencl_inquiry.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <span>
#include <type_traits>

#include "support/arithmetic.h"
#include "support/text.h"

namespace autotune::opencl {
namespace {

// The runtime declares these itself, so that a library builds with no headers.
#define AUTOTUNE_SAME_FUNCTION(result, name, parameters) \
  static_assert(std::is_same_v<decltype(at_opencl_api::name), decltype(&::name)>);
#define AUTOTUNE_SAME_NUMBER(name, number) static_assert(AT_##name == (name));
AT_OPENCL_FUNCTIONS(AUTOTUNE_SAME_FUNCTION)
AT_OPENCL_NUMBERS(AUTOTUNE_SAME_NUMBER)
static_assert(AT_CL_DEVICE_TYPE_ALL == CL_DEVICE_TYPE_ALL);

constexpr const char* kInstallDriver =
    "install your GPU's OpenCL driver, or pocl-opencl-icd to run on the CPU, with the loader "
    "ocl-icd-libopencl1; "
    "or name a driver's library, such as libmali.so, with --opencl-library";

#define AUTOTUNE_NAMED(status) {status, #status}
constexpr std::pair<cl_int, const char*> kStatusNames[] = {
    AUTOTUNE_NAMED(CL_DEVICE_NOT_AVAILABLE),
    AUTOTUNE_NAMED(CL_COMPILER_NOT_AVAILABLE),
    AUTOTUNE_NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
    AUTOTUNE_NAMED(CL_OUT_OF_RESOURCES),
    AUTOTUNE_NAMED(CL_OUT_OF_HOST_MEMORY),
    AUTOTUNE_NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
    AUTOTUNE_NAMED(CL_INVALID_VALUE),
    AUTOTUNE_NAMED(CL_INVALID_COMMAND_QUEUE),
    AUTOTUNE_NAMED(CL_INVALID_BUILD_OPTIONS),
    AUTOTUNE_NAMED(CL_INVALID_ARG_INDEX),
    AUTOTUNE_NAMED(CL_INVALID_KERNEL_ARGS),
    AUTOTUNE_NAMED(CL_INVALID_WORK_GROUP_SIZE),
    AUTOTUNE_NAMED(CL_INVALID_WORK_ITEM_SIZE),
    AUTOTUNE_NAMED(CL_INVALID_BUFFER_SIZE),
    AUTOTUNE_NAMED(CL_INVALID_GLOBAL_WORK_SIZE)};

constexpr cl_uint kAmd = 0x1002;
constexpr cl_uint kIntel = 0x8086;
constexpr cl_uint kNvidia = 0x10de;

// Many GPU drivers allow no compiled kernel more, whatever they say of the device.
constexpr int64_t kSafeGpuThreads = 256;
constexpr int64_t kMostCpuThreads = 1024;
// NVIDIA's driver adds a few bytes of its own to a kernel's local memory.
constexpr int64_t kNvidiaLocalReserve = 1 << 10;
// Drivers report no cache, or only the first level.
constexpr int64_t kLeastCacheBytes = 256 << 10;
constexpr int64_t kLeastCardCacheBytes = 4 << 20;

class Inquiry {
 public:
  Inquiry(const at_opencl_api& api, at_opencl_device device)
      : api_(api), platform_(device.platform), device_(device.id) {}

  std::string name() const {
    return std::string(trimmed(text_from(api_.clGetDeviceInfo, device_, CL_DEVICE_NAME)));
  }

  GpuFacts facts(int most_units) const {
    const std::string driver = text_from(api_.clGetPlatformInfo, platform_, CL_PLATFORM_NAME);
    Target described = target(most_units);
    described.gpu.driver = fmt::format("{} {}", trimmed(driver),
                                       trimmed(text_from(api_.clGetDeviceInfo, device_, CL_DRIVER_VERSION)));
    const int64_t blocks = described.gpu.max_blocks;
    return {.target = described,
            .max_grid = {blocks, blocks, blocks},
            .max_block = max_block(),
            .max_shared_bytes = bytes(CL_DEVICE_LOCAL_MEM_SIZE),
            .checks_bounds = driver == "Oclgrind",
            .is_pocl_on_cpu = driver == "Portable Computing Language" && is_cpu()};
  }

 private:
  template <typename Value>
  Value get(cl_device_info what) const {
    return value_from<Value>(api_.clGetDeviceInfo, device_, what);
  }
  int count(cl_device_info what) const { return std::max(static_cast<int>(get<cl_uint>(what)), 1); }
  int64_t bytes(cl_device_info what) const { return static_cast<int64_t>(get<cl_ulong>(what)); }
  bool has_type(cl_device_type type) const { return (get<cl_device_type>(CL_DEVICE_TYPE) & type) != 0; }
  // A simulator claims every type, and is to be treated as a GPU.
  bool is_cpu() const { return has_type(CL_DEVICE_TYPE_CPU) && !has_type(CL_DEVICE_TYPE_GPU); }
  bool has_local_memory() const {
    return get<cl_device_local_mem_type>(CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL;
  }

  Extents max_block() const {
    std::vector<size_t> sizes(std::max(count(CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS), 3), 1);
    check(api_.clGetDeviceInfo(device_, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizes.size() * sizeof(size_t),
                               sizes.data(), nullptr),
          "clGetDeviceInfo");
    return {static_cast<int64_t>(sizes[0]), static_cast<int64_t>(sizes[1]), static_cast<int64_t>(sizes[2])};
  }

  Target target(int most_units) const {
    const int64_t least_cache = has_local_memory() ? kLeastCardCacheBytes : kLeastCacheBytes;
    return {.model = name(),
            .last_level_bytes = std::max(bytes(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE), least_cache),
            .memory_bytes = bytes(CL_DEVICE_GLOBAL_MEM_SIZE),
            .kind = TargetKind::kOpenCl,
            .gpu = limits(most_units)};
  }

  // OpenCL says nothing of warps or registers, so the sort of device stands in for them.
  GpuLimits limits(int most_units) const {
    const int units = count(CL_DEVICE_MAX_COMPUTE_UNITS);
    GpuLimits gpu = is_cpu()             ? cpu_limits(std::min(units, most_units))
                    : has_local_memory() ? card_limits(units)
                                         : mobile_gpu_limits(units);
    gpu.max_threads =
        static_cast<int>(std::min({static_cast<int64_t>(get<size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE)),
                                   max_block().x, is_cpu() ? kMostCpuThreads : kSafeGpuThreads}));
    const int64_t local = bytes(CL_DEVICE_LOCAL_MEM_SIZE);
    gpu.shared_bytes = std::max<int64_t>(
        local - (get<cl_uint>(CL_DEVICE_VENDOR_ID) == kNvidia ? kNvidiaLocalReserve : 0), 1);
    gpu.shared_per_unit = std::max(gpu.shared_per_unit, local);
    if (count(CL_DEVICE_ADDRESS_BITS) < 64)
      gpu.max_blocks = std::numeric_limits<uint32_t>::max() / gpu.max_threads;
    gpu.max_blocks = std::min(gpu.max_blocks, GpuLimits().max_blocks);
    return gpu;
  }

  GpuLimits cpu_limits(int units) const {
    const int lanes =
        static_cast<int>(power_of_two_within(std::clamp(count(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT), 4, 16)));
    return {.units = units,
            .warp = 1,
            .vector_lanes = lanes,
            .max_registers = lanes * (lanes == 16 ? 32 : 16),
            .threads_per_unit = 1,
            .blocks_per_unit = 1,
            .emulated_shared = true,
            .flops = 1e10 * lanes * units,
            .bandwidth = 3e10};
  }

  GpuLimits card_limits(int units) const {
    const auto vendor = get<cl_uint>(CL_DEVICE_VENDOR_ID);
    if (vendor == kIntel) {  // whose units are small ones
      return {.units = units,
              .warp = 16,
              .max_registers = 64,
              .threads_per_unit = 256,
              .flops = 2e10 * units,
              .bandwidth = 5e10};
    }
    return {
        .units = units, .warp = vendor == kAmd ? 64 : 32, .flops = 3e11 * units, .bandwidth = 1.2e10 * units};
  }

  const at_opencl_api& api_;
  cl_platform_id platform_;
  cl_device_id device_;
};

EnvironmentError no_such_device(const at_opencl& opened, int index) {
  if (opened.platform_count == 0) return EnvironmentError("there is no OpenCL platform", kInstallDriver);
  if (opened.device_count == 0) return EnvironmentError("no OpenCL platform has a device", kInstallDriver);
  std::vector<std::string> names;
  for (const at_opencl_device& device : std::span(opened.devices, opened.device_count))
    names.push_back(fmt::format("opencl:{} is {}", names.size(), Inquiry(opened.api, device).name()));
  return EnvironmentError(fmt::format("there is no device opencl:{}", index), printable(joined(names, ", ")));
}

EnvironmentError no_library(const std::string& library, const std::string& reason) {
  if (library.empty()) return EnvironmentError("there is no OpenCL loader: " + reason, kInstallDriver);
  return EnvironmentError("--opencl-library: " + printable(reason),
                          "name a library that has OpenCL's functions, or omit the flag to use the system's");
}

}  // namespace

std::string as_loadable(const std::string& library) {
  const bool is_here = library.find('/') == std::string::npos && access(library.c_str(), F_OK) == 0;
  return is_here ? "./" + library : library;
}

std::string describe(cl_int status, std::string_view call) {
  std::string text = fmt::format("{} failed with OpenCL error {}", call, status);
  for (const auto& [known, name] : kStatusNames) {
    if (known == status) text += fmt::format(", {}", name);
  }
  return text;
}

void check(cl_int status, std::string_view call) {
  if (status != CL_SUCCESS) throw EnvironmentError(describe(status, call));
}

GpuFacts facts_of(const at_opencl& opened, int most_units) {
  return Inquiry(opened.api, opened.device).facts(most_units);
}

void diagnose_opening(const at_opencl& own, int index, const std::string& library) {
  const at_failure& failure = own.gpu.failure;
  if (failure.cause == AT_NO_LIBRARY) throw no_library(library, text_of(failure));
  if (failure.cause == AT_NO_SUCH_DEVICE) throw no_such_device(own, index);
}

cl_program program_of(at_opencl& own, const at_gpu_kernel& kernel) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the value is a handle
  return value_from<cl_program>(imported<decltype(clGetKernelInfo)>(own, "clGetKernelInfo"),
                                static_cast<cl_kernel>(kernel.entry), CL_KERNEL_PROGRAM);
}

}  // namespace autotune::opencl
