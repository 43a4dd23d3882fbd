// Plans whose kernels are functions of the test program. They run in this process and in its forks.
#pragma once

#include <cstring>

#include "plan/plan.h"
#include "runtime/thread_pool.h"

namespace autotune {

inline std::string jump_to(KernelEntry kernel) {
  const std::string address(reinterpret_cast<const char*>(&kernel), sizeof kernel);
#if defined(__x86_64__)
  return "\x48\xb8" + address + "\xff\xe0";  // movabs rax, address; jmp rax
#else
  return std::string("\x50\x00\x00\x58\x00\x02\x1f\xd6", 8) + address;  // ldr x16, address; br x16
#endif
}

inline float* floats(void* argument) { return static_cast<float*>(argument); }

inline void copy_kernel(void* const* arguments, int64_t first, int64_t end, void*) {
  std::memcpy(floats(arguments[1]) + first, floats(arguments[0]) + first, (end - first) * sizeof(float));
}

inline constexpr int32_t kInput = 0;
inline constexpr int32_t kOutput = 1;

// The kernel has an item for each element, and must copy the input to the output.
inline Plan copy_plan(KernelEntry kernel, int64_t elements) {
  const int64_t bytes = elements * 4;
  return {.buffers = {{.name = "x", .bytes = bytes, .contents = Contents::kSeeded, .key = scramble(elements)},
                      {.name = "y", .bytes = bytes}},
          .call = {{.name = "copy",
                    .image = jump_to(kernel),
                    .items = elements,
                    .scratch_bytes = 64,
                    .arguments = {kInput, kOutput}}},
          .checks = {{.found = kOutput, .expected = kInput, .absolute = 1e-4F, .shape = {elements}}}};
}

}  // namespace autotune
