// Normalisations and softmax that an exporter has spelled out in several nodes.
#pragma once

#include "model/draft.h"

namespace autotune::graph {

// The anchor that ends in `last`, if there is one. It may go on over the scale and bias that follow.
std::optional<Draft> spelled_out_anchor(const Dataflow& flow, const Node& last, Layout layout);

}  // namespace autotune::graph
