// ONNX Runtime's CPU provider keeps float32 between the nodes of a float16 model. Models count on that: the
// squares in a norm often pass float16's range.
#pragma once

#include "onnx/source.h"

namespace autotune::parts {

// Makes the nodes that calculate in float16 do so in float32. Inputs, outputs and constants keep their types.
// Every value must be among `declared`.
void widen_float16(graph::SourceGraph& graph);

}  // namespace autotune::parts
