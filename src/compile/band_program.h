// The programs of a band's parts, joined into one kernel whose work item is a band.
#pragma once

#include <functional>

#include "compile/arrangement.h"
#include "ir/program.h"

namespace autotune::model {

// Schedules one part of a band for one thread. It is given the step's place in the run.
using LowerPart = std::function<Program(size_t, const Compute&)>;

// Its first buffers are the tensors of `joined_step`. The model's sizes are not yet bound.
Program band_program(const Model& model, const ArrayLives& lives, const BandCut& cut, int64_t rows,
                     const Target& target, const LowerPart& lower_part);

}  // namespace autotune::model
