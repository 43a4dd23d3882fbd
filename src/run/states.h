// `run` takes and gives dense arrays, whereas a state lies in the corner of one that is laid out for its
// capacity.
#pragma once

#include <string>

#include "model/steps.h"

namespace autotune::model {

// From its input's dense bytes to those of the whole array, with zeros around them.
std::string state_from_input(const Model& model, const State& state, const SizeValues& sizes,
                             std::string_view dense);
std::string output_from_state(const Model& model, const State& state, const SizeValues& sizes,
                              std::string_view whole);

}  // namespace autotune::model
