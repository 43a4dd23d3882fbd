// Normalisations and softmax that an exporter has spelled out in several nodes.
//
// Only the spellings that calculate what the operator does are taken. Others run as they are written: a
// softmax that does not subtract the maximum overflows, and the mean square less the squared mean cancels.
#pragma once

#include "model/anchor.h"

namespace autotune::graph {

// The anchor that ends in `last`, if there is one. It may go on over the scale and bias that follow.
std::optional<Anchor> spelled_out_anchor(const Dataflow& flow, const Operation& last, Layout layout);

}  // namespace autotune::graph
