// From a Program to the Plan that a device runs: compiles its kernels and gives its buffers keys.
#pragma once

#include <string>

#include "codegen/cpu.h"
#include "ir/program.h"
#include "measure/lru_cache.h"
#include "target/target.h"
#include "worker/plan.h"

namespace autotune {

struct Binary {
  Plan plan;         // with no checks; its buffers are the program's, under the same ids
  std::string hash;  // equal for configs that run the same code

  static auto fields(auto& b) { return std::tie(b.plan, b.hash); }
};

// Configs often share kernels, so it remembers what it has compiled.
class Planner {
 public:
  explicit Planner(Target target);

  // Arguments hold the Compute's test_data. Setup kernels whose results are `held` are not compiled.
  Binary plan(const Compute& compute, const Program& program, const BufferKeys& held = {});

 private:
  void compile_into(Launch& launch, const Program& program, const Kernel& kernel);

  Target target_;
  LruCache<uint64_t, CpuCode> code_by_fingerprint_;
};

}  // namespace autotune
