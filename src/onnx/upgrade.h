// All that depends on the opset: a node of any version becomes nodes of the newest.
#pragma once

#include <optional>

#include "onnx/assembler.h"

namespace autotune::graph {

// As Assembler::add, for a node of the given opset.
std::optional<Assembler::Failure> add_upgraded(Assembler& assembler, Node node, int64_t opset);

}  // namespace autotune::graph
