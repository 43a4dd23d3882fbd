// Gives every input of a model a whole shape, from the file and the user's flags.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "onnx/import.h"
#include "onnx/open_sizes.h"
#include "onnx/source.h"

namespace autotune::graph {

struct BoundInputs {
  std::vector<Value> values;        // those that --value fixed are constant
  std::map<std::string, Dim> dims;  // the inputs' open dimensions; INPUT_AXIS for one that has no name
  OpenSizes sizes;                  // as in Graph
  std::vector<SizeRule> rules;
  std::vector<std::string> notes;
};

// By its name, or else by coming first, unless a name speaks against that.
bool is_batch(const std::vector<DeclaredDim>& dims, size_t axis);
// INPUT_AXIS.
std::string axis_label(const Declared& input, size_t axis);
// The model's name for the axis, or else that.
std::string label_of(const Declared& input, size_t axis);
// As a flag spells it.
std::string range_text(const ExtentRange& range);

// By the model's spelling, or as an identifier.
std::optional<Dim> dim_named(const BoundInputs& inputs, const std::string& name);

// It lists what the model needs equal as it goes, and so also if it throws.
using BuildGraph = std::function<Graph(const BoundInputs&, std::vector<Equality>&)>;

// Where the model ties one size to others, it builds again with a formula in that one's place. Throws
// InputError for a flag that does not fit, and for an open dimension, other than the batch, that has no flag
// and follows from none.
std::pair<BoundInputs, Graph> bind_inputs(const SourceGraph& graph, const ModelOptions& options,
                                          const BuildGraph& build);

// For a flag that names none of the `known` things of its `kind`.
[[noreturn]] void refuse_name(std::string_view flag, const std::string& name, std::string_view kind,
                              std::span<const std::string> known);

}  // namespace autotune::graph
