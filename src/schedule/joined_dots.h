// Adding two dot products in 16 bits where the weights allow it, which spares one instruction in six.
//
// An instruction that sums in 16 bits needs a second multiplier to widen its result. Two results may share
// that if no bytes can make their sum overflow, which is so for nearly all words of trained weights. A setup
// kernel proves it for each vector of words, and a step of the reduction takes the short way if all of its
// are proved.
#pragma once

#include <optional>

#include "ir/compute.h"
#include "ir/dot.h"

namespace autotune {

struct NestLowering;

// As `in_words`, with a body that adds the dot products of two words. Nothing unless the instruction sums in
// 16 bits and the weights are constant.
std::optional<Compute> in_joinable_dots(const Compute& compute, const DotInstruction& instruction);

// Whether it is such a body, or a term of it.
bool is_joinable(const Expr& body);
// The one dot product. Any other term stays as it is.
Expr joined_dots(const Expr& term);

// Adds that kernel and sets the recipe's `may_join`, if the weights run along the vectors.
void prove_joins(NestLowering& lowering);

}  // namespace autotune
