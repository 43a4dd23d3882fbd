// A device through OpenCL 1.2. Its driver compiles the kernels' source, here in the worker.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "target/host.h"
#include "worker/gpu/driver_files.h"
#include "worker/gpu/opencl_api.h"

namespace autotune {
namespace {

using opencl::check;
using opencl::describe;
using opencl::value_from;

// Warnings are off, as some drivers print them on standard error, where they would pass for findings.
std::string build_options(const std::string& given) {
  return (given.find("-cl-std=") == std::string::npos ? "-cl-std=CL1.2 -w " : "-w ") + given;
}

template <typename Handle>
using Released = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

// Calls one of the clCreate... functions, whose last argument takes the status.
template <typename Handle, typename Create, typename... Arguments>
Released<Handle> create(std::string_view call, cl_int (*release)(Handle), Create make,
                        Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Released<Handle> made(make(arguments..., &status), release);
  check(status, call);
  return made;
}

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

class OpenClMemory final : public GpuMemory {
 public:
  OpenClMemory(const opencl::Api& api, cl_command_queue queue, Released<cl_mem> buffer)
      : api_(api), queue_(queue), buffer_(std::move(buffer)) {}

  void write(int64_t offset, std::span<const std::byte> bytes) override {
    check(api_.clEnqueueWriteBuffer(queue_, get(), CL_TRUE, offset, bytes.size(), bytes.data(), 0, nullptr,
                                    nullptr),
          "clEnqueueWriteBuffer");
  }

  void read(int64_t offset, std::span<std::byte> bytes) const override {
    check_after_kernel(api_.clEnqueueReadBuffer(queue_, get(), CL_TRUE, offset, bytes.size(), bytes.data(), 0,
                                                nullptr, nullptr),
                       "clEnqueueReadBuffer");
  }

  // With the widest pattern that divides the size, which is many times faster than single bytes.
  void fill(int64_t bytes, uint8_t value) override {
    std::array<uint8_t, 64> pattern{};
    pattern.fill(value);
    const size_t width = std::min<size_t>(bytes & -bytes, pattern.size());
    check(api_.clEnqueueFillBuffer(queue_, get(), pattern.data(), width, 0, bytes, 0, nullptr, nullptr),
          "clEnqueueFillBuffer");
  }

  cl_mem get() const { return buffer_.get(); }

 private:
  const opencl::Api& api_;
  cl_command_queue queue_;
  Released<cl_mem> buffer_;
};

struct OpenClKernel final : GpuKernel {
  explicit OpenClKernel(Released<cl_kernel> handle) : handle(std::move(handle)) {}

  Released<cl_kernel> handle;  // which keeps its program alive
  bool has_been_launched = false;
};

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

class OpenClDriver final : public GpuDriver {
 public:
  OpenClDriver(int index, const std::string& library, PhaseClock* clock)
      : api_(opencl::load_api(library)),
        device_(opencl::find_device(api_, index)),
        watches_first_launches_(device_.compiles_at_first_launch && clock != nullptr),
        late_compiling_(clock),
        context_(new_context()),
        queue_(create("clCreateCommandQueue", api_.clReleaseCommandQueue, api_.clCreateCommandQueue,
                      context_.get(), device_.id, CL_QUEUE_PROFILING_ENABLE)) {}
  ~OpenClDriver() override { api_.clFinish(queue_.get()); }

  const GpuFacts& facts() const override { return device_.facts; }

  std::unique_ptr<GpuMemory> allocate(int64_t bytes) override {
    return std::make_unique<OpenClMemory>(
        api_, queue_.get(),
        create("clCreateBuffer of " + format_bytes(static_cast<double>(bytes)), api_.clReleaseMemObject,
               api_.clCreateBuffer, context_.get(), CL_MEM_READ_WRITE, bytes, nullptr));
  }

  std::unique_ptr<GpuKernel> load(const Launch& launch) override {
    const std::string& entry = launch.entry;
    const Released<cl_program> program = build(launch.image, build_options(launch.options));
    cl_int status = CL_SUCCESS;
    auto kernel = std::make_unique<OpenClKernel>(Released<cl_kernel>(
        api_.clCreateKernel(program.get(), entry.c_str(), &status), api_.clReleaseKernel));
    if (status == CL_INVALID_KERNEL_NAME)
      throw DeviceFailed({FaultKind::kCompilerRefused, "the code has no kernel named " + entry});
    check(status, "clCreateKernel");
    const auto get = api_.clGetKernelWorkGroupInfo;
    cl_kernel handle = kernel->handle.get();
    kernel->max_threads = value_from<size_t>(get, handle, device_.id, CL_KERNEL_WORK_GROUP_SIZE);
    kernel->shared_bytes = value_from<cl_ulong>(get, handle, device_.id, CL_KERNEL_LOCAL_MEM_SIZE);
    return kernel;
  }

  void write_symbol(GpuKernel&, const std::string& name, std::span<const std::byte>) override {
    throw InputError("OpenCL cannot fill the variable " + name);
  }

  // Only the first and the last launch have an event, as each event costs time.
  Seconds run(std::span<const GpuLaunch> launches, int64_t times) override {
    const int64_t count = times * std::ssize(launches);
    const Released<cl_event> first = enqueue_with_event(launches.front());
    for (int64_t i = 1; i + 1 < count; ++i) enqueue(launches[i % std::ssize(launches)], nullptr);
    const Released<cl_event> second =
        count > 1 ? enqueue_with_event(launches.back()) : Released<cl_event>(nullptr, nullptr);
    cl_event last = count > 1 ? second.get() : first.get();

    check_after_kernel(api_.clFinish(queue_.get()), "clFinish");
    late_compiling_.end();
    check_after_kernel(value_from<cl_int>(api_.clGetEventInfo, last, CL_EVENT_COMMAND_EXECUTION_STATUS),
                       "the launch");
    const auto start =
        value_from<cl_ulong>(api_.clGetEventProfilingInfo, first.get(), CL_PROFILING_COMMAND_START);
    const auto end = value_from<cl_ulong>(api_.clGetEventProfilingInfo, last, CL_PROFILING_COMMAND_END);
    return 1e-9 * static_cast<double>(static_cast<int64_t>(end - start));
  }

 private:
  Released<cl_context> new_context() const {
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                reinterpret_cast<cl_context_properties>(device_.platform), 0};
    return create("clCreateContext", api_.clReleaseContext, api_.clCreateContext, properties, 1, &device_.id,
                  nullptr, nullptr);
  }

  Released<cl_program> build(const std::string& source, const std::string& options) const {
    const char* text = source.c_str();
    Released<cl_program> program = create("clCreateProgramWithSource", api_.clReleaseProgram,
                                          api_.clCreateProgramWithSource, context_.get(), 1, &text, nullptr);
    const cl_int status =
        api_.clBuildProgram(program.get(), 1, &device_.id, options.c_str(), nullptr, nullptr);
    if (status == CL_INVALID_BUILD_OPTIONS)
      throw DeviceFailed({FaultKind::kCompilerRefused, "the OpenCL compiler refused the options " + options});
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      const std::string log =
          opencl::text_from(api_.clGetProgramBuildInfo, program.get(), device_.id, CL_PROGRAM_BUILD_LOG);
      throw DeviceFailed({FaultKind::kCompilerRefused, "the OpenCL compiler refused the kernel: " + log});
    }
    check(status, "clBuildProgram");
    return program;
  }

  Released<cl_event> enqueue_with_event(const GpuLaunch& launch) {
    const bool compiles =
        watches_first_launches_ && !static_cast<OpenClKernel&>(*launch.kernel).has_been_launched;
    if (compiles) late_compiling_.begin();
    cl_event event = nullptr;
    enqueue(launch, &event);
    if (compiles) api_.clSetEventCallback(event, CL_RUNNING, LateCompiling::end_at_event, &late_compiling_);
    return {event, api_.clReleaseEvent};
  }

  void set_argument(OpenClKernel& kernel, cl_uint position,
                    const std::variant<GpuMemory*, std::string>& argument) {
    cl_int status = CL_SUCCESS;
    if (const auto* scalar = std::get_if<std::string>(&argument)) {
      status = api_.clSetKernelArg(kernel.handle.get(), position, scalar->size(), scalar->data());
    } else {
      cl_mem buffer = static_cast<const OpenClMemory*>(std::get<GpuMemory*>(argument))->get();
      status = api_.clSetKernelArg(kernel.handle.get(), position, sizeof(cl_mem),
                                   static_cast<const void*>(&buffer));
    }
    if (status == CL_SUCCESS) return;
    late_compiling_.end();
    throw DeviceFailed(
        {FaultKind::kUnlaunchable, "argument " + std::to_string(position + 1) +
                                       " does not suit the kernel: " + describe(status, "clSetKernelArg")});
  }

  void enqueue(const GpuLaunch& launch, cl_event* event) {
    auto& kernel = static_cast<OpenClKernel&>(*launch.kernel);
    for (cl_uint i = 0; i < launch.arguments.size(); ++i) set_argument(kernel, i, launch.arguments[i]);
    const auto size = [](int64_t count) { return static_cast<size_t>(count); };
    const size_t local[] = {size(launch.block.x), size(launch.block.y), size(launch.block.z)};
    const size_t global[] = {local[0] * launch.grid.x, local[1] * launch.grid.y, local[2] * launch.grid.z};
    const cl_int status = api_.clEnqueueNDRangeKernel(queue_.get(), kernel.handle.get(), 3, nullptr, global,
                                                      local, 0, nullptr, event);
    if (refuses_launch(status) && !kernel.has_been_launched) {
      late_compiling_.end();
      throw DeviceFailed({FaultKind::kUnlaunchable, describe(status, "clEnqueueNDRangeKernel")});
    }
    check_after_kernel(status, "clEnqueueNDRangeKernel");
    kernel.has_been_launched = true;
  }

  opencl::Api api_;
  opencl::Device device_;
  bool watches_first_launches_;
  LateCompiling late_compiling_;
  Released<cl_context> context_;
  Released<cl_command_queue> queue_;
};

}  // namespace

std::unique_ptr<GpuDriver> open_opencl(int index, const std::string& library, PhaseClock* clock) {
  static const DriverFiles files;  // a driver is never unloaded
  // PoCL would start a thread for every CPU, whatever the affinity mask and the quota.
  setenv("POCL_MAX_PTHREAD_COUNT", std::to_string(detect_host().target.threads).c_str(), 0);
  return std::make_unique<OpenClDriver>(index, library, clock);
}

}  // namespace autotune
