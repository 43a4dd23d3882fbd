// A contraction over words of narrow elements, which a dot instruction multiplies (ir/dot.h).
//
// One reduce axis, the depth, comes to count words. An operand is read in place if its elements have the
// instruction's type and run along the depth. Otherwise a stage copies it first. Elements of 16 bits have
// room to lose their zero point in that copy. Bytes keep it, and the tail takes off what it has added.
#pragma once

#include <optional>
#include <vector>

#include "ir/contraction.h"
#include "ir/dot.h"

namespace autotune {

// With each stage rewritten for which the instruction gives the exact sum, or rounds no more than
// Compute::math allows. Nothing if there is no such stage.
std::optional<Compute> in_words(const Compute& compute, const DotInstruction& instruction);

// As `in_words`, with two words at a step. Nothing unless some depth has an even number of them.
std::optional<Compute> in_pairs_of_words(const Compute& compute, const DotInstruction& instruction);

// A stage that sums the factor alone over the reduce axes of `product`. Its tensor is added.
Stage sum_of_factor(Compute& compute, const Stage& product, const IntegerFactor& factor);

// What the other operand's zero point adds to each sum of `product`: the factor's sum times it. That sum is
// added to `stages`, and takes in a zero point that is constant.
Expr share_of_zero(Compute& compute, std::vector<Stage>& stages, const Stage& product,
                   const IntegerFactor& factor, const Expr& zero);

}  // namespace autotune
