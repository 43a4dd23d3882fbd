// What can be said of a host's node before any shape is known.
#pragma once

#include <optional>
#include <string>

#include "onnx/source.h"

namespace autotune::parts {

// Why it cannot be compiled.
std::optional<std::string> obstacle_to(const graph::SourceNode& node, const graph::SourceModel& model);
// Why the host is better at one that could be.
std::optional<std::string> reason_to_leave(const graph::SourceNode& node, const graph::SourceModel& model);

// Whether the elements of that input decide a shape, and so must be known as the node is compiled.
bool decides_shape(const graph::SourceNode& node, size_t input);
bool reads_only_shape(const graph::SourceNode& node);
// A convolution or a matrix product, in any guise.
bool multiplies(const graph::SourceNode& node);
// The elements of a value, if the graph declares them all.
std::optional<int64_t> declared_elements(const graph::SourceGraph& graph, const std::string& value);

}  // namespace autotune::parts
