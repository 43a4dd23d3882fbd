#include "worker/device.h"

#include <fmt/core.h>

#include <algorithm>

#include "worker/cpu_device.h"
#include "worker/gpu/gpu_device.h"

namespace autotune {

void require_memory(double bytes, const Target& target) {
  const auto memory = static_cast<double>(target.memory_bytes);
  if (bytes <= memory) return;
  throw EnvironmentError(
      fmt::format("the buffers need {}, and the device has {}", format_bytes(bytes), format_bytes(memory)));
}

void Device::require_within(const Plan& plan, const FetchRequest& request) {
  const auto [buffer, offset, bytes] = request;
  if (buffer < 0 || buffer >= std::ssize(plan.buffers) ||
      plan.buffers[buffer].contents != Contents::kComputed || std::min(offset, bytes) < 0 ||
      bytes > plan.buffers[buffer].bytes - offset) {
    throw InputError("the plan computes no such bytes");
  }
}

void Device::require_makeable(const Buffer& buffer, bool made_by_setup) {
  if (buffer.contents == Contents::kUploaded || (buffer.contents == Contents::kDerived && !made_by_setup)) {
    throw InputError(fmt::format("the device does not hold {}, and the plan cannot make it", buffer.name));
  }
}

std::unique_ptr<Device> open_device(const TargetChoice& choice, int threads, Cores cores, PhaseClock* clock) {
  require_real_device(choice);
  switch (choice.kind) {
    case TargetKind::kCpu: return std::make_unique<CpuDevice>(detect_host(threads, cores));
    case TargetKind::kCuda: return std::make_unique<GpuDevice>(open_cuda(choice.index), clock);
    case TargetKind::kOpenCl:
      return std::make_unique<GpuDevice>(open_opencl(choice.index, choice.opencl_library, clock), clock);
  }
  throw InputError("there is no such kind of device");
}

}  // namespace autotune
