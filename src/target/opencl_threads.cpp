#include "target/opencl_threads.h"

#include <fmt/core.h>

#include "support/arithmetic.h"

namespace autotune::opencl {
namespace {

constexpr const char* kDemandingEntry = "demanding_kernel";

// Its sums fill a thread's registers, and all are alive at a barrier.
std::string demanding_source(int threads, int registers) {
  constexpr int kLanes = 4;
  std::string loads;
  std::string updates;
  std::string stores;
  for (int i = 0; i < registers / kLanes; ++i) {
    loads += fmt::format("  float4 sum{0} = own[{0}];\n", i);
    updates += fmt::format("    sum{0} = sum{0} * staged[{1}] + staged[{2}];\n", i, i % 4, i / 4 % 4);
    stores += fmt::format("  own[{0}] = sum{0};\n", i);
  }
  return fmt::format(R"(__kernel __attribute__((reqd_work_group_size({}, 1, 1)))
void {}(__global float4* all, int rounds) {{
  __local float4 staged[4];
  __global float4* own = all + get_global_id(0) * {};
{}  for (int turn = 0; turn < rounds; ++turn) {{
    if (get_local_id(0) < 4) staged[get_local_id(0)] = own[turn];
    barrier(CLK_LOCAL_MEM_FENCE);
{}    barrier(CLK_LOCAL_MEM_FENCE);
  }}
{}}}
)",
                     threads, kDemandingEntry, registers / kLanes, loads, updates, stores);
}

// Nothing if the driver refuses to build it for so many threads.
std::optional<int64_t> threads_allowed(at_opencl& own, int threads, int registers) {
  at_gpu_kernel kernel{};
  std::optional<int64_t> allowed;
  if (own.gpu.driver->load(&own.gpu, demanding_source(threads, registers).c_str(), kDemandingEntry, "",
                           &kernel)) {
    allowed = value_from<size_t>(own.api.clGetKernelWorkGroupInfo, static_cast<cl_kernel>(kernel.entry),
                                 own.device.id, CL_KERNEL_WORK_GROUP_SIZE);
  }
  own.gpu.driver->unload(&own.gpu, &kernel);
  at_forget_failure(&own.gpu);
  return allowed;
}

}  // namespace

int threads_for_any_kernel(at_opencl& own, const GpuLimits& gpu) {
  for (int threads = gpu.max_threads;; threads = static_cast<int>(power_of_two_within(threads - 1))) {
    if (const std::optional<int64_t> allowed = threads_allowed(own, threads, gpu.max_registers))
      return *allowed >= threads ? threads
                                 : static_cast<int>(power_of_two_within(std::max<int64_t>(*allowed, 1)));
    if (threads <= AT_FEWEST_OPENCL_THREADS) return gpu.max_threads;
  }
}

}  // namespace autotune::opencl
