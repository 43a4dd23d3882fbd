// Casts, and the way from memory to a register and back. The 16-bit floats lie in memory as integers, and a
// bool as a byte. Any vector width; no library call.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "support/dtype.h"
#include "target/target.h"

namespace autotune {

llvm::Type* stored_type(llvm::IRBuilder<>& builder, DType dtype);
llvm::Type* register_type(llvm::IRBuilder<>& builder, DType dtype);
// As Op::kCast.
llvm::Value* emit_cast(llvm::IRBuilder<>& builder, DType from, DType to, Isa isa, llvm::Value* value);
llvm::Value* emit_decode(llvm::IRBuilder<>& builder, DType dtype, Isa isa, llvm::Value* stored);
llvm::Value* emit_encode(llvm::IRBuilder<>& builder, DType dtype, Isa isa, llvm::Value* value);

}  // namespace autotune
