// Fourier transforms and their windows.

#include "onnx/operators.h"

namespace autotune::graph {

OperatorRows signal_operators() { return {}; }

}  // namespace autotune::graph
