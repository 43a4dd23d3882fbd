// Opening a model together with the arrays that it is to run on. Those settle the open shapes that have no
// range, and the sizes of the call.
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

// The sizes that the given arrays have. Any others get their first typical value or else the middle of their
// range, or the nearest that the model allows.
SizeValues sizes_of_call(const Model& model, const GivenInputs& given);

// For each of the model's inputs, in its type: what was given, or else seeded values that suit it. `sizes`
// are those of `sizes_of_call`.
std::vector<std::string> input_bytes(const Model& model, const GivenInputs& given,
                                     const SizeValues& sizes = {});

// What a call has left in an output. A narrow type is unpacked, as `input_bytes` expects it.
NpyArray array_of(const Port& port, std::string bytes, const SizeValues& sizes);

}  // namespace autotune::model
