// Opening a model together with the arrays that it is to run on. Those settle its open shapes.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/extraction.h"
#include "model/steps.h"
#include "support/npy.h"

namespace autotune::model {

using GivenInputs = std::map<std::string, std::shared_ptr<NpyFile>>;

// From the texts of --input, NAME=FILE.npy. A file's data is read only once its shape has been found to fit.
// All here throw InputError.
GivenInputs read_inputs(std::span<const std::string> flags);

// A given input on which a shape or a branch depends becomes a constant, and is no longer among the model's.
Model open_model(const std::string& path, ExtractOptions options, const GivenInputs& given = {});

// For each of the model's inputs, in its type: what was given, or else seeded values that suit it.
std::vector<std::string> input_bytes(const Model& model, const GivenInputs& given);

}  // namespace autotune::model
