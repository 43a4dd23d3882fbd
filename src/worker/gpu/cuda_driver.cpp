// The harness's side of a CUDA device: its events, and what each error means.
#include <fmt/core.h>

#include <algorithm>

#include "support/arithmetic.h"
#include "target/cuda_inquiry.h"
#include "target/cuda_numbers.h"
#include "worker/gpu/driver.h"

namespace autotune {
namespace {

using cuda::describe;

// Beyond this, making a graph takes longer than it saves.
constexpr int64_t kMostKernelsInGraph = 256;

// A kernel's fault shows at some later call, and at every call after that until the process ends.
void check(const at_cuda_api& api, int result, std::string_view call) {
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
    default: throw cuda::error_for(api, result, call);
  }
}

class CudaDriver final : public GpuDriver {
 public:
  explicit CudaDriver(int index) : index_(index) {
    open(at_cuda_driver, nullptr, index);
    facts_ = cuda::facts_of(own());
    start_ = new_event();
    end_ = new_event();
  }

  void fill(at_memory memory, int64_t bytes, uint8_t value) override {
    check(api(), api().cuMemsetD8Async(memory.address, value, bytes, own().stream), "cuMemsetD8Async");
  }

  void* entry_beside(const at_gpu_kernel& sibling, const std::string& entry) override {
    CUfunc_st* function = nullptr;
    const int result =
        api().cuModuleGetFunction(&function, static_cast<CUmod_st*>(sibling.module), entry.c_str());
    require(result == cuda::kSuccess ||
            at_fail(gpu(), {AT_CALL_FAILED, "cuModuleGetFunction", result}, entry.c_str()));
    return function;
  }

  KernelLimits limits_of(const at_gpu_kernel& kernel) override {
    return {attribute_of(kernel, cuda::kFunctionMaxThreadsPerBlock),
            attribute_of(kernel, cuda::kFunctionSharedSizeBytes)};
  }

  void allow_shared_bytes(const GpuKernel& kernel, int64_t bytes) override {
    require(gpu()->driver->allow_shared(gpu(), kernel.get(), bytes));
  }

  void write_symbol(const GpuKernel& kernel, const std::string& name,
                    std::span<const std::byte> bytes) override {
    at_memory variable{};
    size_t size = 0;
    const int result = api().cuModuleGetGlobal_v2(&variable.address, &size,
                                                  static_cast<CUmod_st*>(kernel.get()->module), name.c_str());
    if (result == cuda::kNotFound) return;  // the builder has warned of it
    check(api(), result, "cuModuleGetGlobal");
    if (size < bytes.size()) {
      throw DeviceFailed(
          {FaultKind::kUnlaunchable,
           fmt::format("the variable {} has {} bytes, and its argument {}", name, size, bytes.size())});
    }
    require(gpu()->driver->write(gpu(), variable, 0, bytes.data(), bytes.size()));
  }

 private:
  using Event = std::unique_ptr<CUevent_st, int (*)(CUevent_st*)>;

  at_cuda& own() const { return *reinterpret_cast<at_cuda*>(gpu()); }
  const at_cuda_api& api() const { return own().api; }

  void diagnose(const at_failure& failure) override {
    const auto& [cause, call, code, number, text, launch, is_first_launch] = failure;
    cuda::diagnose_opening(own(), index_);
    if (cause == AT_NO_SHARED_MEMORY) throw DeviceFailed({FaultKind::kUnlaunchable, text_of(failure)});
    if (cause != AT_CALL_FAILED) return;
    if (call == std::string_view("cuModuleGetFunction") && code == cuda::kNotFound)
      throw DeviceFailed({FaultKind::kCompilerRefused, "the code has no kernel named " + text_of(failure)});
    if (launch != nullptr && (code == cuda::kLaunchOutOfResources || code == cuda::kInvalidValue))
      throw DeviceFailed({FaultKind::kUnlaunchable, describe(api(), code, call)});
    check(api(), code,
          number > 0 ? fmt::format("{} of {}", call, format_bytes(static_cast<double>(number))) : call);
  }

  // A kernel's first launch is a plain one, as the driver then says best what is wrong with it.
  Seconds time_by_events(std::span<const at_gpu_launch> launches, int64_t times) override {
    const auto is_tried = [](const at_gpu_launch& launch) { return launch.kernel->has_been_launched; };
    return std::ranges::all_of(launches, is_tried) ? time_in_graph(launches, times)
                                                   : time_in_stream(launches, times);
  }

  Seconds time_in_stream(std::span<const at_gpu_launch> launches, int64_t times) {
    check(api(), api().cuEventRecord(start_.get(), own().stream), "cuEventRecord");
    require(at_launch_on_gpu(gpu(), launches.data(), launches.size(), times, nullptr));
    check(api(), api().cuEventRecord(end_.get(), own().stream), "cuEventRecord");
    return wait_for_elapsed();
  }

  // The host takes longer to queue a short kernel than the GPU to run it. The events are nodes of the graph,
  // so none of the host's time lies between them. The few calls that fill no graph count as the others do.
  Seconds time_in_graph(std::span<const at_gpu_launch> launches, int64_t times) {
    const int64_t replays = ceil_div(times, std::max<int64_t>(kMostKernelsInGraph / std::ssize(launches), 1));
    const int64_t rounds = times / replays;
    at_chain chain{};
    const auto destroy = [&](const at_chain* made) { at_chain_destroy(&own(), made); };
    const std::unique_ptr<at_chain, decltype(destroy)> owner(&chain, destroy);
    require(at_chain_start(&own(), &chain) && at_chain_add_event(&own(), &chain, start_.get()));
    for (int64_t round = 0; round < rounds; ++round) {
      for (const at_gpu_launch& launch : launches) require(at_chain_add_launch(&own(), &chain, &launch));
    }
    require(at_chain_add_event(&own(), &chain, end_.get()) && at_chain_instantiate(&own(), &chain));
    Seconds total = 0;
    for (int64_t replay = 0; replay < replays; ++replay) {
      require(at_chain_launch(&own(), &chain, own().stream));
      total += wait_for_elapsed();
    }
    return total * static_cast<double>(times) / static_cast<double>(rounds * replays);
  }

  Seconds wait_for_elapsed() const {
    check(api(), api().cuStreamSynchronize(own().stream), "cuStreamSynchronize");
    float milliseconds = 0;
    check(api(), api().cuEventElapsedTime(&milliseconds, start_.get(), end_.get()), "cuEventElapsedTime");
    return 1e-3 * milliseconds;
  }

  Event new_event() const {
    CUevent_st* event = nullptr;
    check(api(), api().cuEventCreate(&event, 0), "cuEventCreate");
    return {event, api().cuEventDestroy_v2};
  }

  int attribute_of(const at_gpu_kernel& kernel, cuda::FunctionAttribute attribute) const {
    int value = 0;
    check(api(), api().cuFuncGetAttribute(&value, attribute, static_cast<CUfunc_st*>(kernel.entry)),
          "cuFuncGetAttribute");
    return value;
  }

  int index_;
  Event start_{nullptr, nullptr};
  Event end_{nullptr, nullptr};
};

}  // namespace

std::unique_ptr<GpuDriver> open_cuda(int index) { return std::make_unique<CudaDriver>(index); }

}  // namespace autotune
