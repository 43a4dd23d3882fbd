// Shuffles of bytes in x86's wide registers, whose packs and unpacks work on each 16 bytes by themselves.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace autotune {

// Of one register of bytes, whose words are read as rows of four: its columns, one after another. That puts
// the result of two rounds of packs in order.
llvm::Value* transposed_words(llvm::IRBuilder<>& builder, llvm::Value* bytes);

// If the shuffle takes a byte from each of four registers of 512 bits in turn, its result, in half the
// instructions that LLVM would use. Otherwise null.
llvm::Value* interleave_512_bits(llvm::IRBuilder<>& builder, llvm::Value* first, llvm::Value* second,
                                 llvm::ArrayRef<int> picks);

}  // namespace autotune
