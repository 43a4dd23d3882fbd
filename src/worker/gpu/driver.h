// The little that differs between CUDA and OpenCL: memory, kernels, and one queue that runs in order.
// Calls throw as those of a Device do. Memory and kernels must not outlive their driver.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "worker/phase_clock.h"
#include "worker/protocol.h"

namespace autotune {

class GpuMemory {
 public:
  virtual ~GpuMemory() = default;

  virtual void write(int64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void read(int64_t offset, std::span<std::byte> bytes) const = 0;
  // The first so many bytes. It is only queued, so what is launched next follows without a gap.
  virtual void fill(int64_t bytes, uint8_t value) = 0;
};

// With what is known of it only once it has been compiled.
struct GpuKernel {
  virtual ~GpuKernel() = default;

  int64_t max_threads = 0;  // of a block, given the registers that it takes
  int64_t shared_bytes = 0;
};

struct GpuLaunch {
  std::string name;
  std::shared_ptr<GpuKernel> kernel;
  Extents grid;
  Extents block;
  int64_t shared_bytes = 0;                                      // dynamic
  std::vector<std::variant<GpuMemory*, std::string>> arguments;  // a string holds a scalar's bytes
};

struct GpuFacts {
  Target target;
  // The device's own limits. The target's are for planning, and may be more cautious.
  Extents max_grid;
  Extents max_block;
  int64_t max_shared_bytes = 0;
  bool checks_bounds = false;  // it reports a stray access itself, which a canary would hide from it
};

class GpuDriver {
 public:
  GpuDriver() = default;
  GpuDriver(const GpuDriver&) = delete;
  GpuDriver& operator=(const GpuDriver&) = delete;
  virtual ~GpuDriver() = default;

  virtual const GpuFacts& facts() const = 0;
  virtual std::unique_ptr<GpuMemory> allocate(int64_t bytes) = 0;
  virtual std::unique_ptr<GpuKernel> load(const Launch& launch) = 0;
  // Fills a variable of the kernel's module, if it has one of this name.
  virtual void write_symbol(GpuKernel& kernel, const std::string& name, std::span<const std::byte> bytes) = 0;
  // Runs the launches so many times over, and waits. The time from first to last, on the device's clock.
  virtual Seconds run(std::span<const GpuLaunch> launches, int64_t times) = 0;
};

std::unique_ptr<GpuDriver> open_cuda(int index);
// GPUs come first in the numbering. With no `library`, through the ICD loader. The clock may be null.
std::unique_ptr<GpuDriver> open_opencl(int index, const std::string& library, PhaseClock* clock);

}  // namespace autotune
