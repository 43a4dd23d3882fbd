// From a Program to the Plan that a device runs: compiles its kernels and gives its buffers keys.
#pragma once

#include <string>

#include "codegen/nvrtc.h"
#include "ir/program.h"
#include "plan/plan.h"
#include "support/lru_cache.h"
#include "target/target.h"

namespace autotune {

struct Binary {
  // What sizes change in a plan.
  struct Sized {
    std::vector<Buffer> buffers;
    std::vector<int64_t> setup_items;
    std::vector<int64_t> call_items;

    static auto fields(auto& s) { return std::tie(s.buffers, s.setup_items, s.call_items); }
  };

  Plan plan;         // with no checks; its buffers are the program's, under the same ids
  std::string hash;  // equal for configs that run the same code
  std::string warning;
  // Where sizes vary, `plan` only holds the code, and is not to be run.
  std::vector<Sized> sized;
  std::string packing;  // equal for configs that make the same derived buffers

  // The plan for one of the sizes that were asked for. It leaves out the launches that have nothing to do.
  Plan plan_at(size_t sizes) const;

  static auto fields(auto& b) { return std::tie(b.plan, b.hash, b.warning, b.sized, b.packing); }
};

// How kernels are compiled for a CUDA target.
CudaOptions cuda_options_for(const Target& target);

std::string spill_warning(const std::string& kernel, int64_t spill_bytes);

struct CompiledKernel {
  Launch launch;  // its arguments are the program's buffers
  int64_t spill_bytes = 0;
  std::string ptx;  // on request
};

// The launch has the most work items that any sizes give.
// OpenCL kernels stay source, for the device's driver to compile. Throws what compile_cuda throws.
CompiledKernel compile_kernel(const Program& program, const Kernel& kernel, const Target& target,
                              bool keep_ptx = false);

// The program as a plan whose arguments hold the Compute's test_data. It has no call yet, and its setup
// launches have no code. `sizes` has a value for each size of the program, and for no other.
Plan outline_plan(const Compute& compute, const Program& program, const SizeValues& sizes = {});
// Makes the device fill the buffer with this data.
void seed(Buffer& buffer, const SeededData& data);
// Gives a setup launch of such a plan its code.
void add_code(Launch& setup, Launch compiled);

// Configs often share kernels, so it remembers what it has compiled.
class Planner {
 public:
  explicit Planner(Target target);

  const Target& target() const { return target_; }

  // Arguments hold the Compute's test_data. Setup kernels whose results are `held` are not compiled.
  // If the Compute's sizes vary, it binds them, and `plan_at` serves each of these values.
  Binary plan(const Compute& compute, const Program& program, const BufferKeys& held = {},
              const std::vector<SizeValues>& sizes = {});

 private:
  // Without the code of the setup launches.
  Binary compile_call(const Program& program, Plan outline);
  void compile_setup(const Program& program, const Preparation& todo, Plan& plan);
  // The result lasts until the next call.
  const CompiledKernel& compiled(const Program& program, const Kernel& kernel);

  Target target_;
  LruCache<uint64_t, CompiledKernel> code_by_fingerprint_;
};

}  // namespace autotune
