// Sums of integers over a window alone, as in a depthwise convolution, formed by a dot instruction.
//
// No channels are there to fill a word, so neighbouring taps do. A first stage interleaves the rows of the
// image that each row of the result meets, and the taps along a row then share those words. The two stages
// have the result's rows in common, so they can be fused.
#pragma once

#include <optional>

#include "ir/compute.h"
#include "ir/dot.h"

namespace autotune {

// Nothing unless the Compute is one such stage, and the instruction gives its exact sum.
std::optional<Compute> in_words_of_taps(const Compute& compute, const DotInstruction& instruction);

}  // namespace autotune
