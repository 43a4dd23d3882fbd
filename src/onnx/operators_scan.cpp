// Operators that go through an axis in order.

#include "onnx/operators.h"

namespace autotune::graph {

OperatorRows scan_operators() { return {}; }

}  // namespace autotune::graph
