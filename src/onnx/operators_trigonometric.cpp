// Circular and hyperbolic functions, and their inverses.

#include "onnx/operators.h"

namespace autotune::graph {

OperatorRows trigonometric_operators() { return {}; }

}  // namespace autotune::graph
