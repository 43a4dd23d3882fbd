// The operators that hold a reduction, and the task that each of them is.
#pragma once

#include "model/draft.h"

namespace autotune::graph {

bool holds_reduction(const Node& node);
// At least in its usual form.
bool can_be_task(const Node& node);

// For a node that holds a reduction. Throws InputError with the reason why it cannot be a task.
Draft anchor_of(const Dataflow& flow, const Node& node, Layout layout);

// These start a draft that reads `x` and works along the given axes of it, for a caller to give its nodes.
// `op` is softmax or log_softmax.
Draft softmax_of(const Dataflow& flow, ValueId x, std::string_view op, int64_t axis, Layout layout);
Draft group_norm_of(const Dataflow& flow, ValueId x, int64_t groups, double epsilon, Layout layout);
// `op` is layer_norm or rms_norm. It has neither scale nor bias yet.
Draft layer_norm_of(const Dataflow& flow, ValueId x, std::string_view op, int64_t first_axis, double epsilon,
                    Layout layout);

// `part` is "scale" or "bias", in that order.
void give_layer_norm(Draft& draft, std::string_view part, ValueId value);

// first, first + 1... up to the shape's last axis.
Ints axes_from(int64_t first, const Shape& shape);

}  // namespace autotune::graph
