// The code of one step of a model: which configs it runs with, at which sizes, and their kernels.
#pragma once

#include <vector>

#include "compile/arrangement.h"
#include "compile/executable.h"

namespace autotune::model {

// What a program's setup kernels make.
struct Packing {
  std::vector<TensorId> buffers;  // in their order
  uint64_t hash = 0;              // equal for programs that make the same of them from the same arguments
};
Packing packing_of(const Program& program);

// The space in which the step is scheduled when it runs alone.
std::unique_ptr<ScheduleSpace> space_of(const Step& step, const Tuning& tuning);
// In a model a task's tensors may lie apart, or it may have a longer tail, and its space may then be a little
// other than that in which the config won.
Point nearest_member(const Space& space, const Config& config);

// With their programs, but no launches yet. Exactly one serves each call, and all pack their weights alike.
// Throws NoValidKernel.
std::vector<CompiledStep> variants_of(const Model& model, const ArrayLives& lives, const Unit& unit,
                                      const Tuning& tuning);

// Gives it its launches. Throws EnvironmentError if a GPU's compiler refuses.
void compile_variant(CompiledStep& variant, const Target& device);

}  // namespace autotune::model
