// ONNX Runtime's optimiser gives quantised convolutions and pools images whose channels are their last axis.
// Such a node is expanded into the usual one between two Transposes, and then the Transposes cancel.
#pragma once

#include <cstdint>

#include "onnx/expansion.h"
#include "onnx/inference.h"

namespace autotune::graph {

// These change nothing unless the node has `channels_last`.

// The shape of its first input with the channels first, and the shape of its output from such a one.
Dims image_shape(const Inference& op, int64_t least_rank, int64_t most_rank = INT64_MAX);
Dims in_node_layout(const Inference& op, const Dims& image);
// The same of values.
ValueId image_input(Expansion& op);
ValueId in_node_layout(Expansion& op, ValueId image);

// Those of the node, for its part that has the channels first.
Expansion::Attributes window_attributes(const Expansion& op);

// Puts the channels first in the nodes between two such expansions too, so that they fuse as usual.
void cancel_layout_transposes(Graph& graph);

}  // namespace autotune::graph
