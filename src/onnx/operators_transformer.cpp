// The operators of ONNX Runtime's optimised transformer exports.

#include "onnx/operators.h"

namespace autotune::graph {

OperatorRows transformer_operators() { return {}; }

}  // namespace autotune::graph
