// The operators that hold a reduction, and the task that each of them is.
#pragma once

#include "model/anchor.h"

namespace autotune::graph {

bool holds_reduction(const Operation& node);
// Whether it is a convolution with taps that have no input, and with weights made from a constant that is not
// finite. A task's kernels skip such a tap or multiply by zero, as suits them, so they cannot run it.
bool meets_padding_with_infinity(const Dataflow& flow, const Operation& node);

// For a node that holds a reduction. Throws InputError with the reason
// why no operator in `ops` does its work.
Anchor anchor_of(const Dataflow& flow, const Operation& node, Layout layout);

// These start an anchor that reads `x` and works along the given axes of it, for a caller to give its nodes.
// `op` is softmax or log_softmax.
Anchor softmax_of(const Dataflow& flow, ValueId x, std::string_view op, int64_t axis, Layout layout);
Anchor group_norm_of(const Dataflow& flow, ValueId x, const Dim& groups, double epsilon, Layout layout);
// `op` is layer_norm or rms_norm. It has neither scale nor bias yet.
Anchor layer_norm_of(const Dataflow& flow, ValueId x, std::string_view op, int64_t first_axis, double epsilon,
                     Layout layout);

// `part` is "scale" or "bias", in that order. The norm is over these axes of that shape.
void give_layer_norm(Anchor& anchor, std::string_view part, ValueId value, const Shape& shape,
                     const Ints& axes);

// first, first + 1... up to the shape's last axis.
Ints axes_from(int64_t first, const Shape& shape);

}  // namespace autotune::graph
