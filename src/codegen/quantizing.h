// Op::kQuantize by the processor's own rounding conversion and saturating packs.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "support/dtype.h"
#include "target/target.h"

namespace autotune {

struct Quantizing {
  llvm::Value* x = nullptr;
  llvm::Value* zero_point = nullptr;  // a scalar, or as wide as x
  DType dtype = DType::kUInt8;
  int lanes = 1;  // those in use. The registers of four vectors share their packs
  bool fits_int32 = false;
  bool is_quiet = false;  // x comes from arithmetic, and so is no signalling NaN
};

llvm::Value* emit_quantize(llvm::IRBuilder<>& builder, Isa isa, const Quantizing& quantizing);
// The same numbers as int32s, for what would only widen them again.
llvm::Value* emit_quantize_to_int32(llvm::IRBuilder<>& builder, Isa isa, const Quantizing& quantizing);

}  // namespace autotune
