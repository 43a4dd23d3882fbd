// Checks what every pass must leave true, so that a mistake is blamed on the pass that made it and not on
// the code generator that trips over it. Each function reports through `bug`, naming `pass`.
//
// They run in every trial, so each looks at a shared part of an expression only once.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/program.h"

namespace autotune {

// Stages use their own axes, read only what is written by then, and write what is theirs to write.
void verify(const Compute& compute, std::string_view pass);

// Expressions over flat buffers use only these variables, with types that agree.
void verify(const std::vector<Expr>& exprs, const std::vector<Tensor>& buffers,
            const std::vector<std::string>& variables, std::string_view pass);

// Variables are bound, accumulators set before use, types and lanes agree, and the buffers' roles are kept.
void verify(const Kernel& kernel, const std::vector<Tensor>& buffers, std::string_view pass);

}  // namespace autotune
