// What an anchor on 8-bit integers has besides a float one's operands and spelling.
#pragma once

#include "model/anchor.h"

namespace autotune::graph {

// For any anchor, before it covers its node. A product, a maximum or a mean of bytes then reads them as such.
void take_bytes(Anchor& anchor, const Dataflow& flow);

// For a ConvInteger or a MatMulInteger that it has covered: the zero points, and an int32 bias that follows.
// Throws InputError for zero points that no task has.
void add_integer_operands(Anchor& anchor, const Dataflow& flow);

}  // namespace autotune::graph
