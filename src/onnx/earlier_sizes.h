// The sizes that a model was tuned with serve again when it is built or run from that log.
#pragma once

#include <string>
#include <vector>

#include "onnx/import.h"
#include "onnx/source.h"

namespace autotune::graph {

// The --shape, --dim and --typical flags that say the same, such as "--dim tokens=1..512".
std::vector<std::string> size_flags_of(const ModelOptions& options);

// Binds the dimensions that have no flag as `earlier_flags` did, if one of them would be refused. So too if
// those had ranges, unless the user now gives only numbers. What does not fit the model is passed over.
ModelOptions with_earlier_sizes(const SourceGraph& graph, ModelOptions options);

}  // namespace autotune::graph
