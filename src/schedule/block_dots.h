// A product of int8 blocks with weights in blocks (ir/block_product.h), by a dot instruction (ir/dot.h).
//
// A step of the reduction is a part of a block: an exact integer sum, and then the two scales. The weights
// stay packed. They are only shuffled, so that a shift and a mask make a word of neighbouring elements. Their
// zero point comes off after the sum, times the sum of the row's part.
#pragma once

#include <optional>

#include "ir/compute.h"
#include "ir/dot.h"

namespace autotune {

// Nothing unless the Compute is such a product, and the instruction cannot overflow on it.
std::optional<Compute> in_block_dots(const Compute& compute, const DotInstruction& instruction);

}  // namespace autotune
