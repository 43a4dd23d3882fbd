// The layouts that were timed in place. They change the steps, so they come before all other choices.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compile/tuning.h"
#include "model/layouts.h"

namespace autotune::model {

// A key follows from the steps that touch the array, as the lowering made them, so equal layers share a
// choice.
std::map<std::string, std::vector<ArrayId>> arrays_by_layout_key(const Model& model);
Config to_config(ArrayLayout layout);

// Gives a freshly lowered model the tuning's layouts. Returns, for each step that is left, its number before.
std::vector<size_t> lay_out(Model& model, const Tuning& tuning);

}  // namespace autotune::model
