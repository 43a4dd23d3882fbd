// Operators that write where indices say.

#include "onnx/operators.h"

namespace autotune::graph {

OperatorRows scatter_operators() { return {}; }

}  // namespace autotune::graph
