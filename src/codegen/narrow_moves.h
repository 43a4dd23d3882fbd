// Moving some of the lanes of a vector of 8- or 16-bit elements. Only AVX-512 has masks for those, and LLVM
// would test and move each lane by code of its own.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace autotune {

struct NarrowMove {
  llvm::Type* element = nullptr;
  llvm::Value* pointer = nullptr;    // to the first lane's element; or a vector, with a pointer for each lane
  int64_t stride = 1;                // in elements
  llvm::Value* mask = nullptr;       // by lane
  llvm::Value* condition = nullptr;  // for all lanes alike; null if true
};

// These two are for lanes that lie close together, and take no condition. Where the mask is a constant, each
// stretch of memory is one or two moves. Otherwise a short loop copies the lanes, by way of `staging`.

// Yields all the `span` elements from the pointer on, of which only the mask's lanes are sure to be right.
// Where `may_read_all` holds, they are simply loaded.
llvm::Value* load_close_lanes(llvm::IRBuilder<>& builder, const NarrowMove& move, int span,
                              llvm::Value* may_read_all, llvm::Value* staging);
void store_close_lanes(llvm::IRBuilder<>& builder, const NarrowMove& move, llvm::Value* lanes,
                       llvm::Value* staging);

// These move lane by lane. One that takes no part goes to `elsewhere`, so that nothing branches.
llvm::Value* gather_narrow_lanes(llvm::IRBuilder<>& builder, const NarrowMove& move, llvm::Constant* fill,
                                 llvm::Value* elsewhere);
void scatter_narrow_lanes(llvm::IRBuilder<>& builder, const NarrowMove& move, llvm::Value* lanes,
                          llvm::Value* elsewhere);

}  // namespace autotune
