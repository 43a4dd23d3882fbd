// What operators of other families share with the convolutions and pools.
#pragma once

#include "onnx/definition.h"
#include "onnx/inference.h"
#include "ops/window.h"

namespace autotune::graph {

// These settle the window's attributes, and return the output's shape. The numbers are those of inputs.
Dims convolved(Inference& op, size_t weights, size_t bias);
Dims pooled(Inference& op);

void infer_global_pool(Inference& op);
void define_conv(const Definition& op);

// Of a node in normal form.
Window window_over(const Operation& node, const Shape& image);
inline Window window_of(const Definition& op) { return window_over(op.node, op.input(0)->shape); }

inline Shape kernel_of(const Window& window) { return dims_of(along(window, &Slide::kernel)); }

// Where in the input a tap lies, for a place in the output. It may be out of range.
Indices under_window(const Window& window, Indices place, const Indices& tap);

}  // namespace autotune::graph
