// Compiles a Program and runs it once in this process, between guard pages.
#pragma once

#include <vector>

#include "common/run_on_values.h"
#include "compile/planner.h"
#include "worker/cpu_device.h"

namespace autotune {

// The instruction sets that this machine can run, its own first.
inline std::vector<Isa> runnable_isas() {
  switch (detect_host().target.isa) {
    case Isa::kAvx512: return {Isa::kAvx512, Isa::kAvx2, Isa::kSse2};
    case Isa::kAvx2: return {Isa::kAvx2, Isa::kSse2};
    default: return {detect_host().target.isa};
  }
}

inline Target host_with(Isa isa) {
  Target target = detect_host().target;
  target.isa = isa;
  return target;
}

// The last output, from the Compute's test data.
inline std::vector<float> run_program(const Compute& compute, const Program& program, const Target& target) {
  static CpuDevice device(detect_host());
  run_once(device, Planner(target).plan(compute, program).plan);
  return device.decoded(compute.stages.back().output);
}

}  // namespace autotune
