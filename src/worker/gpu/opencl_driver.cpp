// The harness's side of an OpenCL device: its events, and what each error means.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "support/diagnostics.h"
#include "support/lru_cache.h"
#include "target/host.h"
#include "target/opencl_inquiry.h"
#include "target/opencl_threads.h"
#include "worker/gpu/driver_files.h"
#include "worker/gpu/driver_threads.h"
#include "worker/gpu/opencl_binaries.h"
#include "worker/gpu/opencl_signatures.h"

namespace autotune {
namespace {

using opencl::check;
using opencl::describe;
using opencl::value_from;

// For a call that follows a launch. Drivers agree on no code for a kernel's fault.
void check_after_kernel(cl_int status, std::string_view call) {
  if (status == CL_SUCCESS || status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) {
    check(status, call);
    return;
  }
  throw DeviceFailed({FaultKind::kCrashed, describe(status, call)});
}

bool refuses_launch(cl_int status) {
  return status == CL_OUT_OF_RESOURCES || status == CL_INVALID_WORK_GROUP_SIZE ||
         status == CL_INVALID_WORK_ITEM_SIZE || status == CL_INVALID_GLOBAL_WORK_SIZE ||
         status == CL_INVALID_KERNEL_ARGS;
}

// PoCL generates a kernel's code between the enqueuing of its first launch and the start of that.
class LateCompiling {
 public:
  explicit LateCompiling(PhaseClock* clock) : clock_(clock) {}

  void begin() {
    const std::lock_guard lock(mutex_);
    spell_.emplace(clock_);
  }
  void end() {
    const std::lock_guard lock(mutex_);
    spell_.reset();
  }
  // On a thread of the driver's.
  static void end_at_event(cl_event, cl_int, void* self) { static_cast<LateCompiling*>(self)->end(); }

 private:
  PhaseClock* clock_;
  std::mutex mutex_;
  std::optional<CompilingSpell> spell_;
};

using OfferedBinaries = LruCache<uint64_t, ProgramBinary>;
constexpr size_t kOfferedBytes = 64 << 20;

// The runtime's own driver, but for a `load` that takes a binary where there is one. So a whole model, which
// the runtime loads, gains from them too.
struct OpenClWithBinaries {
  at_opencl opencl;
  OfferedBinaries* binaries;

  static bool load(at_gpu* gpu, const char* code, const char* entry, const char* options,
                   at_gpu_kernel* kernel) {
    auto& self = *reinterpret_cast<OpenClWithBinaries*>(gpu);
    const ProgramBinary* binary = self.binaries->find(program_key(code, options));
    return (binary != nullptr && opencl::load_binary(self.opencl, *binary, entry, *kernel)) ||
           at_opencl_driver.load(gpu, code, entry, options, kernel);
  }

  static const at_driver& driver() {
    static const at_driver made = [] {
      at_driver driver = at_opencl_driver;
      driver.gpu_bytes = sizeof(OpenClWithBinaries);
      driver.load = load;
      return driver;
    }();
    return made;
  }
};

class OpenClDriver final : public GpuDriver {
 public:
  OpenClDriver(int index, const std::string& library, PhaseClock* clock)
      : index_(index),
        library_(opencl::as_loadable(library)),
        has_clock_(clock != nullptr),
        late_compiling_(clock) {
    open(OpenClWithBinaries::driver(), library_.empty() ? nullptr : library_.c_str(), index);
    reinterpret_cast<OpenClWithBinaries*>(gpu())->binaries = &binaries_;
    facts_ = opencl::facts_of(own());
  }
  ~OpenClDriver() override { api().clFinish(own().queue); }

  void fit_threads_to_any_kernel() {
    facts_.target.gpu.max_threads = opencl::threads_for_any_kernel(own(), facts_.target.gpu);
  }

  // With the widest pattern that divides the size, which is many times faster than single bytes.
  void fill(at_memory memory, int64_t bytes, uint8_t value) override {
    std::array<uint8_t, 64> pattern{};
    pattern.fill(value);
    const size_t width = std::min<size_t>(bytes & -bytes, pattern.size());
    check(api().clEnqueueFillBuffer(own().queue, memory.buffer, pattern.data(), width, 0, bytes, 0, nullptr,
                                    nullptr),
          "clEnqueueFillBuffer");
  }

  void load(const Launch& launch, at_gpu_kernel& kernel) override {
    if (binaries_.find(program_key(launch)) != nullptr ||
        !signatures_.load_with_probes(own(), launch, kernel))
      GpuDriver::load(launch, kernel);
  }

  ProgramBinary binary_of(const at_gpu_kernel& kernel) override { return opencl::binary_of(own(), kernel); }
  void offer(const ProgramBinary& binary) override {
    binaries_.insert(binary.key, binary, binary.bytes.size());
  }

  void* entry_beside(const at_gpu_kernel& sibling, const std::string& entry) override {
    cl_int status = CL_SUCCESS;
    cl_kernel kernel = api().clCreateKernel(opencl::program_of(own(), sibling), entry.c_str(), &status);
    require(status == CL_SUCCESS ||
            at_fail(gpu(), {AT_CALL_FAILED, "clCreateKernel", status}, entry.c_str()));
    return kernel;
  }

  std::optional<Signature> signature_of(const at_gpu_kernel& kernel, const Launch& launch) override {
    if (const ProgramBinary* binary = binaries_.find(program_key(launch))) {
      const auto entry = std::ranges::find(binary->entries, launch.entry, &ProgramBinary::Entry::name);
      if (entry != binary->entries.end()) return entry->signature;
    }
    return signatures_.of(own(), kernel, launch);
  }

  KernelLimits limits_of(const at_gpu_kernel& kernel) override {
    const auto get = api().clGetKernelWorkGroupInfo;
    auto* handle = static_cast<cl_kernel>(kernel.entry);
    return {
        static_cast<int64_t>(value_from<size_t>(get, handle, own().device.id, CL_KERNEL_WORK_GROUP_SIZE)),
        static_cast<int64_t>(value_from<cl_ulong>(get, handle, own().device.id, CL_KERNEL_LOCAL_MEM_SIZE))};
  }

  void allow_shared_bytes(const GpuKernel&, int64_t) override {}  // OpenCL's is all declared

  void write_symbol(const GpuKernel&, const std::string& name, std::span<const std::byte>) override {
    throw InputError("OpenCL cannot fill the variable " + name);
  }

 private:
  using Event = std::unique_ptr<_cl_event, cl_int (*)(cl_event)>;

  at_opencl& own() const { return *reinterpret_cast<at_opencl*>(gpu()); }
  const at_opencl_api& api() const { return own().api; }

  void diagnose(const at_failure& failure) override {
    late_compiling_.end();
    opencl::diagnose_opening(own(), index_, library_);
    if (failure.cause != AT_CALL_FAILED) return;
    const std::string_view call = failure.call;
    const cl_int status = failure.code;
    const auto refused = [&](const char* words) {
      return DeviceFailed({FaultKind::kCompilerRefused, words + text_of(failure)});
    };
    if (status == CL_INVALID_KERNEL_NAME) throw refused("the code has no kernel named ");
    if (status == CL_INVALID_BUILD_OPTIONS) throw refused("the OpenCL compiler refused the options ");
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      const std::string log = text_of(failure);
      throw DeviceFailed({tells_of_missing_file(log) ? FaultKind::kLacksHeader : FaultKind::kCompilerRefused,
                          refusal_message("the OpenCL compiler", log)});
    }
    if (call == "clGetKernelWorkGroupInfo") {
      throw DeviceFailed(
          {FaultKind::kUnlaunchable,
           fmt::format("the driver allows a kernel only {} threads a block, fewer than it needs",
                       failure.number),
           "\"autotune tune\" on this device finds configs that fit"});
    }
    if (call == "clSetKernelArg") {
      throw DeviceFailed({FaultKind::kUnlaunchable, fmt::format("argument {} does not suit the kernel: {}",
                                                                failure.number + 1, describe(status, call))});
    }
    if (failure.is_first_launch && refuses_launch(status))
      throw DeviceFailed({FaultKind::kUnlaunchable, describe(status, call)});
    if (failure.launch != nullptr || call == "clEnqueueReadBuffer" || call == "clFinish")
      check_after_kernel(status, call);
    const auto bytes = static_cast<double>(failure.number);
    check(status, bytes > 0 ? fmt::format("{} of {}", call, format_bytes(bytes)) : std::string(call));
  }

  // Only the first and the last launch have an event, as each event costs time. A kernel's first launch comes
  // alone.
  Seconds time_by_events(std::span<const at_gpu_launch> launches, int64_t times) override {
    const bool compiles =
        has_clock_ && facts_.compiles_at_first_launch() && !launches.front().kernel->has_been_launched;
    if (compiles) late_compiling_.begin();
    cl_event events[2] = {};
    const bool are_queued = at_launch_on_gpu(gpu(), launches.data(), launches.size(), times, events);
    const Event first(events[0], api().clReleaseEvent);
    const Event second(events[1], api().clReleaseEvent);
    require(are_queued);
    if (compiles)
      api().clSetEventCallback(first.get(), CL_RUNNING, LateCompiling::end_at_event, &late_compiling_);
    cl_event last = second ? second.get() : first.get();

    check_after_kernel(api().clFinish(own().queue), "clFinish");
    late_compiling_.end();
    check_after_kernel(value_from<cl_int>(api().clGetEventInfo, last, CL_EVENT_COMMAND_EXECUTION_STATUS),
                       "the launch");
    const auto start =
        value_from<cl_ulong>(api().clGetEventProfilingInfo, first.get(), CL_PROFILING_COMMAND_START);
    const auto end = value_from<cl_ulong>(api().clGetEventProfilingInfo, last, CL_PROFILING_COMMAND_END);
    return 1e-9 * static_cast<double>(static_cast<int64_t>(end - start));
  }

  int index_;
  std::string library_;
  bool has_clock_;
  LateCompiling late_compiling_;
  opencl::Signatures signatures_;
  OfferedBinaries binaries_{kOfferedBytes};
};

}  // namespace

std::unique_ptr<GpuDriver> open_opencl(int index, const std::string& library, PhaseClock* clock) {
  static const DriverFiles files;  // a driver is never unloaded
  // PoCL would start a thread for every CPU, whatever the affinity mask and the quota. target/gpu.cpp
  // foresees this count.
  const Host host = detect_host();
  setenv("POCL_MAX_PTHREAD_COUNT", std::to_string(host.target.threads).c_str(), 0);
  const DriverThreads threads;
  auto driver = std::make_unique<OpenClDriver>(index, library, clock);
  // PoCL's own pinning takes CPUs 0, 1, and so on, even if they are not allowed or share a core.
  if (driver->facts().is_pocl_on_cpu && std::getenv("POCL_AFFINITY") == nullptr)
    threads.pin(driver->facts().target.gpu.units, host.cpus);
  driver->fit_threads_to_any_kernel();
  return driver;
}

std::unique_ptr<GpuDriver> open_opencl_for_compiling(int index, const std::string& library,
                                                     PhaseClock* clock) {
  setenv("POCL_MAX_PTHREAD_COUNT", "1", 1);
  setenv("POCL_AFFINITY", "0", 1);  // PoCL generates code on that thread, and each process would take CPU 0
  return std::make_unique<OpenClDriver>(index, library, clock);
}

}  // namespace autotune
