// A model's plan, loaded into this process and called by the very C that a built library carries.
//
//   PlanInstance instance(plan, ports, constants, {.isa = "avx2", .threads = 4});
//   instance.run(inputs, outputs);
//
// It is a guest in a host program: it installs no signal handler, sets no variable and never exits.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plan/ports.h"
#include "runtime/c_runtime.h"
#include "support/error.h"
#include "support/units.h"

namespace autotune {

struct InstanceOptions {
  std::string isa;  // that the code is for: a CPU's, such as "avx2", or "cuda" or "opencl"
  // These four are as in autotune_options.
  int threads = 1;
  const autotune_threads* pool = nullptr;
  int device = 0;
  std::string driver;
  at_gpu* gpu = nullptr;  // one that is open already, in place of those two
};

// The inputs' fault, such as an index or a size out of range. The instance is as good as before.
struct AssertionFailed : InputError {
  using InputError::InputError;
};

// A GPU or its driver has failed.
struct GpuFailed : EnvironmentError {
  GpuFailed(const at_failure& failure, std::string launch);

  std::string launch;  // its name, where that is known
};

// For one thread at a time. Its calls throw InputError and EnvironmentError.
class PlanInstance {
 public:
  // It keeps no pointer to the first three.
  PlanInstance(const Plan& plan, const Ports& ports, const ConstantBytes& constants,
               const InstanceOptions& options);
  PlanInstance(PlanInstance&&) noexcept;
  PlanInstance& operator=(PlanInstance&&) noexcept;
  ~PlanInstance();

  // The arrays are dense, in the host's memory, and in the order of the ports. A state is its input,
  // which is then written. `sizes` has, by name, all of the plan's but those that inputs give.
  using Sizes = std::map<std::string, int64_t>;
  void run(std::span<const void* const> inputs, std::span<void* const> outputs, const Sizes& sizes = {});

  // On a CPU: likewise, and returns the time of each launch.
  std::vector<Seconds> profile(std::span<const void* const> inputs, std::span<void* const> outputs,
                               const Sizes& sizes = {});
  // On a GPU: those of a call, for timing on the device's clock. They work on the last call's inputs, and
  // those that it skipped have no blocks.
  std::span<const at_gpu_launch> gpu_launches() const;
  // With CUDA they are a graph. Replaying it works on those inputs too, and waits.
  bool has_graph() const;
  void replay();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace autotune
