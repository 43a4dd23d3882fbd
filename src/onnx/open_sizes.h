// How a model's open sizes are named and told of.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/graph.h"

namespace autotune::graph {

// The cure for a NeedsFixedSize.
inline constexpr std::string_view kFixTheSize = "give that dimension one value, with --dim or --shape";

// As an identifier of C: "p2o.DynamicDimension.1" is p2o_DynamicDimension_1.
std::string size_name(std::string_view text);
std::string unused_size_name(std::string_view text, const OpenSizes& taken);

// For a message, each size in the formula: "tokens is axis 1 of input 'ids', from 1 to 512".
std::string origins_text(const Graph& graph, const Expr& formula);

// The size that is the whole of this extent.
std::optional<OpenSize> plain_size(const Dim& extent);

// Two extents that every call must make equal.
using Equality = std::pair<Dim, Dim>;

}  // namespace autotune::graph
