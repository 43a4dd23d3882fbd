// The IR as text, for people and for tests.
#pragma once

#include <string>

#include "ir/program.h"

namespace autotune {

std::string to_string(const Expr& expr, const std::vector<Tensor>& tensors = {});
std::string to_string(const Compute& compute);
std::string to_string(const Program& program);

}  // namespace autotune
