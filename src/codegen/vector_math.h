// The IR's functions as plain arithmetic: float32 or float64, any vector width, and no call into
// libm. Each is good to a few units in the last place over its whole range, subnormal arguments and results
// included.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/function.h"
#include "target/target.h"

namespace autotune {

llvm::Value* emit_function(llvm::IRBuilder<>& builder, Isa isa, Function function, llvm::Value* argument);
llvm::Value* emit_power(llvm::IRBuilder<>& builder, Isa isa, llvm::Value* base, llvm::Value* exponent);

}  // namespace autotune
