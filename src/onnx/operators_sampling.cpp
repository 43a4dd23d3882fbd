// Operators that read an image between its pixels.

#include "onnx/operators.h"

namespace autotune::graph {

OperatorRows sampling_operators() { return {}; }

}  // namespace autotune::graph
