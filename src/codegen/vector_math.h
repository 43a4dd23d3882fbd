// exp, log, tanh and erf as straight-line arithmetic: any vector width, and no call into libm.
// Each is good to a few units in the last place of a float32.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/expr.h"

namespace autotune {

llvm::Value* emit_function(llvm::IRBuilder<>& builder, Function function, llvm::Value* argument);

}  // namespace autotune
