// Between float32 and the 16-bit formats, which travel as integers. Any vector width; no library call.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "support/dtype.h"
#include "target/target.h"

namespace autotune {

llvm::Type* stored_type(llvm::IRBuilder<>& builder, DType dtype);
llvm::Value* emit_decode(llvm::IRBuilder<>& builder, DType dtype, Isa isa, llvm::Value* stored);
llvm::Value* emit_encode(llvm::IRBuilder<>& builder, DType dtype, Isa isa, llvm::Value* value);

}  // namespace autotune
