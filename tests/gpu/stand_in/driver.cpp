// The part of the CUDA driver API that autotune calls, for a device with a T4's limits and the host's speed.
//
// It is as strict as the real one: calls need a context, sizes and launches are checked, and a kernel's fault
// shows only when the host next waits, and from then on in every call. orders.h lists what a test may ask.
#include "driver.h"

#include <map>
#include <optional>

#include "cubin.h"
#include "host_kernel.h"
#include "orders.h"

using namespace stand_in;

struct CUctx_st {};

struct CUfunc_st {
  const Cubin& cubin;
  std::string name;
  HostKernel kernel;
  std::optional<int> granted_shared_bytes;
};

struct CUmod_st {
  Cubin cubin;
  std::map<std::string, CUfunc_st> functions;
};

namespace {

constexpr size_t kMemoryBytes = size_t{8} << 30;
constexpr int kMaxThreads = 1024;
constexpr unsigned kMaxBlockZ = 64;
constexpr unsigned kMaxGridYZ = 65535;
constexpr int kRegistersPerUnit = 65536;
constexpr int kUsualSharedBytes = 48 << 10;

struct Driver {
  bool initialised = false;
  std::map<CUdevice, CUctx_st> primary;
  CUresult pending = CUDA_SUCCESS;  // a fault that the host has not yet waited for
  CUresult sticky = CUDA_SUCCESS;
  bool endless = false;
  std::map<CUdeviceptr, GuardedMemory> allocations;
  std::map<CUdeviceptr, std::span<char>> variables;  // of modules
  size_t allocated_bytes = 0;
};

// Never destroyed, as a client may still free things at exit.
Driver& driver = *new Driver;
thread_local CUcontext current = nullptr;

int architecture() { return static_cast<int>(ordered_number("STAND_IN_ARCH", 75)); }

struct Unit {
  int architecture;
  int threads;
  int blocks;
  int shared_bytes;
};

// That of the latest architecture that is no later than the device's.
const Unit& unit() {
  static constexpr Unit kUnits[] = {{120, 1536, 24, 100 << 10}, {90, 2048, 32, 228 << 10},
                                    {89, 1536, 24, 100 << 10},  {87, 1536, 16, 164 << 10},
                                    {86, 1536, 16, 100 << 10},  {80, 2048, 32, 164 << 10},
                                    {0, 1024, 16, 64 << 10}};
  return *std::ranges::find_if(kUnits, [](const Unit& one) { return one.architecture <= architecture(); });
}

// From sm_80 on, the system keeps 1 KiB for each block.
int most_shared_bytes() { return unit().shared_bytes - (architecture() >= 80 ? 1024 : 0); }

int driver_version() { return static_cast<int>(ordered_number("STAND_IN_DRIVER", CUDA_VERSION)); }
int device_count() { return static_cast<int>(ordered_number("STAND_IN_DEVICES", 1)); }
size_t free_bytes() { return ordered_number("STAND_IN_FREE", kMemoryBytes) - driver.allocated_bytes; }
size_t hash_of(const Cubin& cubin) { return std::hash<std::string>()(cubin.source()); }

CUresult driver_status() { return driver.initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED; }

CUresult device_status(CUdevice device) {
  return unless(driver_status(), [&] {
    return device >= 0 && device < device_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
  });
}

// The host's view of a range, if that lies within one allocation.
char* memory_at(CUdeviceptr address, size_t bytes) {
  if (const auto found = driver.variables.find(address);
      found != driver.variables.end() && bytes <= found->second.size())
    return found->second.data();
  const auto after = driver.allocations.upper_bound(address);
  if (after == driver.allocations.begin()) return nullptr;
  const auto& [start, memory] = *std::prev(after);
  return address - start + bytes <= memory.size() ? memory.data() + (address - start) : nullptr;
}

// The host's memory counts as pinned, so it too is touched only when the work is done.
CUresult submit_on_range(CUstream stream, CUdeviceptr address, size_t bytes, const auto& work) {
  return unless(context_status(), [&] {
    char* memory = memory_at(address, bytes);
    return memory != nullptr ? submit(stream, {[=] { work(memory); }}) : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult check_cubin(const Cubin& cubin) {
  if (cubin.nvrtc_version() / 1000 > driver_version() / 1000) return CUDA_ERROR_INVALID_IMAGE;
  const bool fits =
      cubin.architecture() / 10 == architecture() / 10 && cubin.architecture() <= architecture();
  return fits ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult check_ptx(const Cubin& cubin) {
  if (cubin.nvrtc_version() > driver_version()) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  return cubin.architecture() <= architecture() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

int most_threads(const CUfunc_st& function) {
  const int registers_per_warp = std::max((function.cubin.registers() + 7) / 8, 1) * 8 * 32;
  const int by_registers = std::min(kRegistersPerUnit / 4 / registers_per_warp * 4 * 32, kMaxThreads);
  const int bound = function.cubin.launch_bound(function.name);
  return bound > 0 ? std::min(bound, by_registers) : by_registers;
}

CUresult check_launch(const CUfunc_st& function, Dim3 grid, Dim3 block, int shared_bytes) {
  if (shared_bytes >
      function.granted_shared_bytes.value_or(kUsualSharedBytes - function.cubin.shared_bytes(function.name)))
    return CUDA_ERROR_INVALID_VALUE;
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  const auto bound = static_cast<uint64_t>(function.cubin.launch_bound(function.name));
  const bool bad_grid =
      std::min({grid.x, grid.y, grid.z}) == 0 || grid.x > INT32_MAX || std::max(grid.y, grid.z) > kMaxGridYZ;
  if (bad_grid || threads == 0 || threads > (bound > 0 ? bound : kMaxThreads) || block.z > kMaxBlockZ)
    return CUDA_ERROR_INVALID_VALUE;
  return static_cast<int>(threads) > most_threads(function) ? CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
                                                            : CUDA_SUCCESS;
}

void execute(const CUfunc_st& function, Dim3 grid, Dim3 block, void* const* arguments,
             unsigned shared_bytes) {
  if (driver.pending != CUDA_SUCCESS || driver.endless) return;
  if (!Saboteur::shared().strikes_launch(hash_of(function.cubin))) {
    driver.pending = function.kernel.run(grid, block, arguments, shared_bytes);
    return;
  }
  close(creat((folder() + "/struck").c_str(), 0600));
  if (ordered("STAND_IN_FAULT") == "endless") {
    driver.endless = true;
  } else {
    driver.pending = static_cast<CUresult>(ordered_number("STAND_IN_FAULT", CUDA_ERROR_ILLEGAL_ADDRESS));
  }
}

int device_attribute(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return architecture() / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return architecture() % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 40;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return kMaxBlockZ;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return kMaxThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return unit().threads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return unit().blocks;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return kMaxGridYZ;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: return kRegistersPerUnit;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return kUsualSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return unit().shared_bytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return most_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return 4 << 20;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return 1'590'000;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return 5'001'000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return 256;
    default: give_up("device attribute " + std::to_string(attribute) + " is not imitated");
  }
}

int function_attribute(const CUfunc_st& function, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return most_threads(function);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return function.cubin.shared_bytes(function.name);
    default: give_up("function attribute " + std::to_string(attribute) + " is not imitated");
  }
}

struct ErrorWords {
  CUresult error;
  const char* name;
  const char* text;
};

CUresult describe(CUresult error, const char* ErrorWords::* part, const char** words) {
#define WORDS(error, text) {error, #error, text}
  static constexpr ErrorWords kErrors[] = {
      WORDS(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
      WORDS(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
      WORDS(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
      WORDS(CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"),
      WORDS(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid"),
      WORDS(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
      WORDS(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch"),
      WORDS(CUDA_ERROR_LAUNCH_TIMEOUT, "the launch timed out and was terminated"),
      WORDS(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
      WORDS(CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure")};
  const auto* found = std::ranges::find(kErrors, error, &ErrorWords::error);
  *words = found != std::end(kErrors) ? found->*part : nullptr;
  return *words != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

namespace stand_in {

CUcontext current_context() { return current; }

CUresult context_status() {
  return unless(driver_status(),
                [] { return current == nullptr ? CUDA_ERROR_INVALID_CONTEXT : driver.sticky; });
}

CUresult status_after_work() {
  while (driver.endless) pause();
  return driver.sticky = driver.pending;
}

CUresult make_launch(const CUDA_KERNEL_NODE_PARAMS_v1& launch, Operation& made) {
  if (launch.extra != nullptr) give_up("only plain arguments");
  const CUfunc_st& function = *launch.func;
  const Dim3 grid{launch.gridDimX, launch.gridDimY, launch.gridDimZ};
  const Dim3 block{launch.blockDimX, launch.blockDimY, launch.blockDimZ};
  const CUresult refusal = unless(context_status(), [&] {
    return check_launch(function, grid, block, static_cast<int>(launch.sharedMemBytes));
  });
  if (refusal != CUDA_SUCCESS) return refusal;
  std::vector<std::vector<char>> values;
  for (const size_t bytes : function.cubin.parameter_bytes(function.name)) {
    const char* value = static_cast<const char*>(launch.kernelParams[values.size()]);
    values.emplace_back(value, value + bytes);
  }
  made = {[&function, grid, block, values, shared_bytes = launch.sharedMemBytes]() mutable {
            std::vector<void*> arguments;
            for (std::vector<char>& value : values) arguments.push_back(value.data());
            execute(function, grid, block, arguments.data(), shared_bytes);
          },
          true};
  return CUDA_SUCCESS;
}

}  // namespace stand_in

extern "C" {

CUresult cuInit(unsigned) {
  driver.initialised = device_count() > 0;
  return driver.initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = driver_version();
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  return describe(error, &ErrorWords::name, name);
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  return describe(error, &ErrorWords::text, text);
}

CUresult cuDeviceGetCount(int* count) {
  return unless(driver_status(), [&] { *count = device_count(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return unless(device_status(ordinal), [&] { *device = ordinal; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return unless(device_status(device), [&] { std::snprintf(name, length, "Stand-in GPU"); });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return unless(device_status(device), [&] { *bytes = kMemoryBytes; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return unless(device_status(device), [&] { *value = device_attribute(attribute); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return unless(device_status(device), [&] { *context = &driver.primary[device]; });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return device_status(device); }

CUresult cuCtxGetCurrent(CUcontext* context) {
  return unless(driver_status(), [&] { *context = current; });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return unless(driver_status(), [&] { current = context; });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return unless(unsafe_call_status(), [&] {
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > free_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
    // The key is the address, which is known only once the memory is in its node.
    auto node = driver.allocations.extract(driver.allocations.emplace(0, bytes).first);
    std::memset(node.mapped().data(), 0xff, bytes);  // NaN, since nothing may count on zeros
    *address = node.key() = reinterpret_cast<CUdeviceptr>(node.mapped().data());
    driver.allocations.insert(std::move(node));
    driver.allocated_bytes += bytes;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return unless(wait_for_device(), [&] {
    const auto node = driver.allocations.extract(address);
    if (node.empty()) return CUDA_ERROR_INVALID_VALUE;
    driver.allocated_bytes -= node.mapped().size();
    return CUDA_SUCCESS;
  });
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER) give_up("only a pointer's address can be asked for");
  return unless(memory_at(address, 1) != nullptr ? context_status() : CUDA_ERROR_INVALID_VALUE,
                [&] { *static_cast<CUdeviceptr*>(data) = address; });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return submit_on_range(stream, to, bytes, [=](char* memory) { std::memcpy(memory, from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return submit_on_range(stream, from, bytes, [=](char* memory) { std::memcpy(to, memory, bytes); });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
  return submit_on_range(stream, address, bytes, [=](char* memory) { std::memset(memory, value, bytes); });
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  if (address % sizeof value != 0) return CUDA_ERROR_INVALID_VALUE;
  return submit_on_range(stream, address, count * sizeof value, [=](char* memory) {
    std::fill_n(reinterpret_cast<unsigned*>(memory), count, value);
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return unless(cuMemcpyHtoDAsync(to, from, bytes, nullptr), [] { return wait_for_stream(nullptr); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return unless(cuMemcpyDtoHAsync(to, from, bytes, nullptr), [] { return wait_for_stream(nullptr); });
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, size_t bytes) {
  return cuMemsetD8Async(address, value, bytes, nullptr);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return unless(context_status(), [&] {
    std::optional<Cubin> cubin = Cubin::at(static_cast<const char*>(image));
    const bool is_ptx = !cubin;
    if (is_ptx) cubin = Cubin::behind_ptx(static_cast<const char*>(image));
    if (!cubin) return CUDA_ERROR_INVALID_IMAGE;
    return unless(is_ptx ? check_ptx(*cubin) : check_cubin(*cubin), [&] {
      Saboteur::shared().note_module(hash_of(*cubin));
      *module = new CUmod_st{std::move(*cubin)};
    });
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return unless(wait_for_device(), [&] { delete module; });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return unless(context_status(), [&] {
    if (!module->cubin.has_kernel(name)) return CUDA_ERROR_NOT_FOUND;
    CUfunc_st made{module->cubin, name, HostKernel(module->cubin.source(), name, folder())};
    *function = &module->functions.try_emplace(name, std::move(made)).first->second;
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  return unless(context_status(), [&] {
    if (module->functions.empty()) give_up("a module's variables come after its functions");
    const std::span<char> variable = module->functions.begin()->second.kernel.variable(name);
    if (variable.empty()) return CUDA_ERROR_NOT_FOUND;
    *address = reinterpret_cast<CUdeviceptr>(variable.data());
    *bytes = variable.size();
    driver.variables[*address] = variable;
    return CUDA_SUCCESS;
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) give_up("only shared memory can be set");
  return unless(context_status(), [&] {
    if (value > most_shared_bytes() - function->cubin.shared_bytes(function->name))
      return CUDA_ERROR_INVALID_VALUE;
    function->granted_shared_bytes = value;
    return CUDA_SUCCESS;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return unless(context_status(), [&] { *value = function_attribute(*function, attribute); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned dynamic_shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  Operation launch;
  const CUresult refusal = make_launch(
      {function, grid_x, grid_y, grid_z, block_x, block_y, block_z, dynamic_shared_bytes, arguments, extra},
      launch);
  return unless(refusal, [&] { return submit(stream, std::move(launch)); });
}

}  // extern "C"
