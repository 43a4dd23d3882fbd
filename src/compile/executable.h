// A Model compiled for one device: its Plan, and what goes in and out of it. `run` hands that to a worker,
// and `build` writes it as a library.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compile/tuning.h"
#include "ir/program.h"
#include "model/steps.h"
#include "plan/plan.h"

namespace autotune::model {

// The code of a step, and of all others that do the same on other arrays. Where small and large calls have
// different winners, the step has one of these for each: its variants.
struct CompiledStep {
  const Step* example = nullptr;
  size_t steps = 1;                        // from that one on. More are fused, and `config` is their Fusion
  Expr serves = Expr::boolean(true);       // the sizes at which this variant is the one that runs
  std::shared_ptr<const Program> program;  // bound to the model's sizes
  std::vector<Launch> launches;            // by kernel; their arguments are the program's buffers
  std::vector<std::string> ptx;            // by kernel; empty texts unless it is for CUDA
  std::vector<TensorId> packed;            // the buffers that its setup kernels make, in their order
  uint64_t packing = 0;  // equal for programs that make the same of them from the same arguments
  Config config;
  bool is_adapted = false;  // the task has a winner, which did not fit the step as it is
};

// It points into its Model.
struct Executable {
  struct Part {
    std::string node;
    const Task* task = nullptr;       // null for glue
    std::optional<Seconds> promised;  // by the log, if this runs the very config that won there
    bool is_tuned = false;
    bool is_adapted = false;
    size_t fused_with_next = 0;  // so many steps. The last of them has the launches
    size_t launches = 0;         // of the call, in order
    size_t code = 0;             // among the distinct steps: the first of its variants
    size_t variants = 1;
  };

  // What a setup launch was compiled from, so that another machine can do its work.
  struct Source {
    std::shared_ptr<const Program> program;
    const Kernel* kernel = nullptr;
  };

  Plan plan;  // inputs and constants are uploaded; temporaries share buffers once they are done with
  std::vector<std::optional<int32_t>> buffer_of;  // by array; nothing if no kernel touches it
  std::vector<Part> parts;                        // by step
  std::vector<CompiledStep> distinct_steps;
  std::vector<Source> setup_sources;

  int64_t tuned() const;
  int64_t untuned() const;  // with the adapted ones
  int64_t adapted() const;
  int64_t glue() const;
  int64_t fused() const;  // kernels that hold several steps
};

// What earlier compilations of one model for one device have made.
using KnownCode = std::map<std::string, std::vector<CompiledStep>>;

// Throws EnvironmentError if a GPU's compiler is missing or refuses, InputError if the device has too little
// memory, and NoValidKernel.
Executable compile_model(const Model& model, const Tuning& tuning, KnownCode* known = nullptr);

}  // namespace autotune::model
