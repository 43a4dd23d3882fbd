// Cutting LLVM's vectors apart, and putting them together.
#pragma once

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace autotune {

inline int width_in(const llvm::Value* value) {
  const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return type != nullptr ? static_cast<int>(type->getNumElements()) : 1;
}

// So many lanes from `first` on. Those past the vector's end hold anything.
inline llvm::Value* subvector(llvm::IRBuilder<>& builder, llvm::Value* vector, int first, int count) {
  if (first == 0 && count == width_in(vector)) return vector;
  std::vector<int> picks(count, llvm::PoisonMaskElem);
  std::iota(picks.begin(), picks.begin() + std::clamp(width_in(vector) - first, 0, count), first);
  return builder.CreateShuffleVector(vector, picks);
}

// Of vectors of one type.
inline llvm::Value* concatenated(llvm::IRBuilder<>& builder, llvm::ArrayRef<llvm::Value*> vectors) {
  return vectors.size() == 1 ? vectors.front() : llvm::concatenateVectors(builder, vectors);
}

}  // namespace autotune
