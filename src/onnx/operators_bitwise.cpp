// Operators on the bits of their elements.

#include "onnx/operators.h"

namespace autotune::graph {

OperatorRows bitwise_operators() { return {}; }

}  // namespace autotune::graph
