// Operators whose elements follow from their own positions, such as masks.

#include "onnx/operators.h"

namespace autotune::graph {

OperatorRows pattern_operators() { return {}; }

}  // namespace autotune::graph
