// Gives every input of a model a whole shape, from the file and the user's flags.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "onnx/import.h"
#include "onnx/sizes.h"
#include "onnx/source.h"

namespace autotune::graph {

struct BoundInputs {
  std::vector<Value> values;  // those that --value fixed are constant
  SizeValues dims;            // every named dimension of the inputs
  std::vector<std::string> notes;
};

// Throws InputError for a flag that does not fit, and for an open dimension other than the batch.
BoundInputs bind_inputs(const SourceGraph& graph, const ModelOptions& options);

// For a flag that names none of the `known` things of its `kind`.
[[noreturn]] void refuse_name(std::string_view flag, const std::string& name, std::string_view kind,
                              std::span<const std::string> known);

}  // namespace autotune::graph
