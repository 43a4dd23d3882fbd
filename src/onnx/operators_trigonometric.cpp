// The circular and hyperbolic functions, and their inverses.

#include "onnx/pointwise.h"

namespace autotune::graph {

OperatorRows trigonometric_operators() {
  using enum Function;
  return {
      function("Sin", kSin),     function("Cos", kCos),     function("Tan", kTan),
      function("Asin", kAsin),   function("Acos", kAcos),   function("Atan", kAtan),
      function("Sinh", kSinh),   function("Cosh", kCosh),   function("Tanh", kTanh),
      function("Asinh", kAsinh), function("Acosh", kAcosh), function("Atanh", kAtanh),
  };
}

}  // namespace autotune::graph
