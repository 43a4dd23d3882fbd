// The functions that a formula may call: Python's own, and the usual ones of math and NumPy.
#pragma once

#include <vector>

#include "support/formula_operators.h"

namespace autotune::python {

struct Function {
  std::string_view name;
  size_t least = 1;  // arguments
  size_t most = 1;
  Json (*call)(const Json::Array& arguments, Meter& meter) = nullptr;
};

// The name may start with a module's, as in math.ceil. Null if there is none.
const Function* function_named(std::string_view name);
std::vector<std::string> function_names();

}  // namespace autotune::python
