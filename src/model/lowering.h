// From an ONNX graph to a Model, whose tasks are the very ones that `extract` finds.
#pragma once

#include "model/steps.h"
#include "onnx/graph.h"
#include "ops/window.h"

namespace autotune::model {

// A model whose weights are left unread has its steps and meets every refusal, but cannot be compiled.
enum class Weights : uint8_t { kRead, kUnread };

// `layout` is that of images. Throws InputError with all that keeps the graph from running.
Model lower_graph(const graph::Graph& graph, Layout layout, Weights weights = Weights::kRead);

}  // namespace autotune::model
