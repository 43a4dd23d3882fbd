// From an ONNX graph to a Model, whose tasks are the very ones that `extract` finds.
#pragma once

#include "model/steps.h"
#include "onnx/graph.h"
#include "ops/window.h"

namespace autotune::model {

// `layout` is that of images. Throws InputError with all that keeps the graph from running.
Model lower_graph(const graph::Graph& graph, Layout layout);

}  // namespace autotune::model
