// The arguments of a group's task, with what was folded into its weights, scales and biases.
#pragma once

#include <functional>
#include <vector>

#include "model/builder.h"
#include "model/partition.h"

namespace autotune::model {

using FieldOf = std::function<FieldPtr(graph::ValueId)>;

std::vector<Builder::Argument> arguments_of(const graph::Group& group, const graph::Graph& graph,
                                            const FieldOf& field_of);

}  // namespace autotune::model
