// What a trial needs of a GPU beyond runtime/driver.h: its limits, its clock, and whom to blame for a
// failure. Calls throw as those of a Device do. Memory and kernels must not outlive their driver.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "plan/signature.h"
#include "runtime/c_runtime.h"
#include "target/gpu_facts.h"
#include "worker/gpu/program_binary.h"
#include "worker/phase_clock.h"
#include "worker/protocol.h"

namespace autotune {

class GpuDriver;

class GpuMemory {
 public:
  GpuMemory(GpuDriver& driver, int64_t bytes);
  GpuMemory(const GpuMemory&) = delete;
  GpuMemory& operator=(const GpuMemory&) = delete;
  ~GpuMemory();

  void write(int64_t offset, std::span<const std::byte> bytes);
  void read(int64_t offset, std::span<std::byte> bytes) const;
  // The first so many bytes. It is only queued, so what is launched next follows without a gap.
  void fill(int64_t bytes, uint8_t value);

  at_memory* as_argument() { return &memory_; }

 private:
  GpuDriver& driver_;
  at_memory memory_{};
};

// What is known of a kernel only once it has been compiled.
struct KernelLimits {
  int64_t max_threads = 0;  // of a block, given the registers that it takes
  int64_t shared_bytes = 0;
};

class GpuKernel {
 public:
  // A `sibling` has the same code. The two then share it and its variables, and it is compiled only once.
  GpuKernel(GpuDriver& driver, const Launch& launch, std::shared_ptr<GpuKernel> sibling = nullptr);

  at_gpu_kernel* get() const { return kernel_.get(); }
  // The one that holds the code and its variables.
  const GpuKernel& owner() const { return sibling_ ? *sibling_ : *this; }
  const KernelLimits& limits() const { return limits_; }
  // Of a user's kernel that the driver has compiled, if the driver tells.
  const std::optional<Signature>& signature() const { return signature_; }

 private:
  struct Unload {
    at_gpu* gpu;
    void operator()(at_gpu_kernel* kernel) const;
  };

  std::shared_ptr<GpuKernel> sibling_;
  std::unique_ptr<at_gpu_kernel, Unload> kernel_;
  KernelLimits limits_;
  std::optional<Signature> signature_;
};

class GpuDriver {
 public:
  GpuDriver() = default;
  GpuDriver(const GpuDriver&) = delete;
  GpuDriver& operator=(const GpuDriver&) = delete;
  virtual ~GpuDriver() = default;

  const GpuFacts& facts() const { return facts_; }
  at_gpu* gpu() const { return gpu_.get(); }

  // Of a call of the runtime's.
  void require(bool has_succeeded) {
    if (!has_succeeded) throw_failure();
  }
  // The one that the runtime has noted. A kernel's fault is said to be of `launch`, if there is one.
  [[noreturn]] void throw_failure(const std::string& launch = {});

  // Runs the launches so many times over, and waits. The time from first to last, on the device's clock.
  Seconds time(std::span<const at_gpu_launch> launches, int64_t times);

  virtual void fill(at_memory memory, int64_t bytes, uint8_t value) = 0;
  virtual void load(const Launch& launch, at_gpu_kernel& kernel);
  // Another function of the code that `sibling` was loaded from.
  virtual void* entry_beside(const at_gpu_kernel& sibling, const std::string& entry) = 0;
  virtual std::optional<Signature> signature_of(const at_gpu_kernel&, const Launch&) { return std::nullopt; }
  // Of a driver that compiles. `load` takes an offered binary in place of its source.
  virtual ProgramBinary binary_of(const at_gpu_kernel&) { return {}; }
  virtual void offer(const ProgramBinary&) {}
  virtual KernelLimits limits_of(const at_gpu_kernel& kernel) = 0;
  // Before a launch with so much dynamic shared memory.
  virtual void allow_shared_bytes(const GpuKernel& kernel, int64_t bytes) = 0;
  // Fills a variable of the kernel's module, if it has one of this name.
  virtual void write_symbol(const GpuKernel& kernel, const std::string& name,
                            std::span<const std::byte> bytes) = 0;

 protected:
  // It then stays entered. `library` may be null.
  void open(const at_driver& driver, const char* library, int index);
  // Throws what it knows to be the matter. Otherwise the runtime's own words will do.
  virtual void diagnose(const at_failure& failure) = 0;
  // Of at least one launch.
  virtual Seconds time_by_events(std::span<const at_gpu_launch> launches, int64_t times) = 0;

  GpuFacts facts_;

 private:
  std::unique_ptr<at_gpu, decltype(&at_gpu_close)> gpu_{nullptr, at_gpu_close};
};

std::unique_ptr<GpuDriver> open_cuda(int index);
// GPUs come first in the numbering. With no `library`, through the ICD loader. The clock may be null.
std::unique_ptr<GpuDriver> open_opencl(int index, const std::string& library, PhaseClock* clock);
// Sooner, for a process that times nothing. Its target is not fit for scheduling.
std::unique_ptr<GpuDriver> open_opencl_for_compiling(int index, const std::string& library,
                                                     PhaseClock* clock);

}  // namespace autotune
