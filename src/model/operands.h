// An anchor as a step needs it: its Compute, and the arguments of that.
#pragma once

#include <functional>
#include <vector>

#include "model/builder.h"
#include "model/partition.h"

namespace autotune::model {

using FieldOf = std::function<FieldPtr(graph::ValueId)>;

// Of the anchor alone.
Compute compute_of(const graph::Group& group);

std::vector<Builder::Argument> arguments_of(const graph::Anchor& anchor, const FieldOf& field_of);

}  // namespace autotune::model
