// All that depends on the opset: a node of any version becomes nodes of the newest.
#pragma once

#include <optional>

#include "onnx/graph_builder.h"

namespace autotune::graph {

// That of onnx 1.24. A later one may give any operator another meaning.
inline constexpr int64_t kNewestOpset = 29;

// Throws InputError for an attribute or a mode that we do not know of a known operator.
void check_attribute_in_opset(const Operation& node, const std::string& name, const Attribute& value,
                              int64_t opset);

// As GraphBuilder::add, for a node of the given opset.
std::optional<GraphBuilder::Failure> add_upgraded(GraphBuilder& builder, Operation node, int64_t opset);

}  // namespace autotune::graph
