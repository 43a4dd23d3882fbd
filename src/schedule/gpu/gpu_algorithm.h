// The one algorithm that a Compute has on a GPU. Winograd's is never it, since a GPU has no guard.
#pragma once

#include "schedule/algorithms.h"
#include "target/target.h"

namespace autotune {

// Products of bytes are over words, by the dot instruction that takes the operands as they are. All else is
// plain.
Algorithm gpu_algorithm(const Compute& written, const Target& target);

}  // namespace autotune
