// C's fmod, exact for all operands, on the terms of vector_math.h.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "target/target.h"

namespace autotune {

// It is a loop, with one round for each 10 bits of the largest lane's quotient, or 25 in float64.
llvm::Value* emit_remainder(llvm::IRBuilder<>& builder, Isa isa, llvm::Value* dividend, llvm::Value* divisor);

}  // namespace autotune
