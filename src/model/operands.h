// An anchor as a step needs it: its Compute, and the arguments of that.
#pragma once

#include <functional>
#include <vector>

#include "model/anchor.h"
#include "model/builder.h"

namespace autotune::model {

using FieldOf = std::function<FieldPtr(graph::ValueId)>;

// In the type of its operands, whether or not a task may have that. Throws InputError as make_task does.
Compute compute_of(const graph::Anchor& anchor, const graph::Dataflow& flow);

std::vector<Builder::Argument> arguments_of(const graph::Anchor& anchor, const FieldOf& field_of);

}  // namespace autotune::model
