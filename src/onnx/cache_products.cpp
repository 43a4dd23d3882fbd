#include "onnx/cache_products.h"

#include <optional>
#include <ranges>

#include "onnx/attention.h"
#include "onnx/field.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

// An element of one value, as one of an earlier value times a number.
struct TracedElement {
  ValueId value = kAbsent;
  Indices indices;
  double scale = 1;
  int nodes = 0;  // that it was traced through, but for Transposes
};

// Through the node that makes the value. False if that does more than move elements, or shrink them all.
bool trace_back(const Graph& graph, const Operation& node, TracedElement& element) {
  const bool is_scaled = node.is("Mul");
  const size_t position = is_scaled && graph[node.input(0)].constant ? 1 : 0;
  if (node.dynamic || !node.domain.empty() || node.inputs.empty() || !graph[node.input(position)].shape)
    return false;
  const Shape &from = *graph[node.input(position)].shape, &to = graph[element.value].shape.value();
  Indices indices(from.size(), 0);
  if (is_among(node.op, {"Reshape", "Unsqueeze", "Squeeze", "Identity"})) {
    indices = delinearize(linearize(element.indices, axes_for(to)), axes_for(from));
  } else if (node.is("Transpose")) {
    const Ints perm = node.ints("perm");
    for (size_t d = 0; d < perm.size(); ++d) indices[perm[d]] = element.indices[d];
  } else if (node.is("Expand") || is_scaled) {
    for (size_t d = 0; d < from.size(); ++d) {
      if (from[d] != 1) indices[d] = element.indices[d + to.size() - from.size()];
    }
  } else {
    return false;
  }
  if (is_scaled) {
    constexpr double kLeastScale = 1e-3;
    element.scale *= graph[node.input(1 - position)].scalar().value_or(0);
    const bool stays_in_range = element.scale >= kLeastScale && element.scale <= 1;
    if (!stays_in_range) return false;
  }
  element = {node.input(position), std::move(indices), element.scale,
             element.nodes + (node.is("Transpose") ? 0 : 1)};
  return true;
}

struct CacheOperand {
  ValueId cache = kAbsent;
  bool is_transposed = false;
  double scale = 1;
};

std::optional<CacheOperand> copied_cache(const Graph& graph, const Operation& matmul) {
  const Shape &a = graph[matmul.input(0)].shape.value(), &b = graph[matmul.input(1)].shape.value();
  if (a.size() != 4 || b.size() != 4 || are_fixed(b) || !b[1].is_fixed() ||
      part_of(a, 0, 2) != part_of(b, 0, 2) || count_of(b) == 0)
    return std::nullopt;
  const Indices i = indices_of(axes_for(b));
  TracedElement element{matmul.input(1), i};
  for (const Operation& node : graph.nodes | std::views::reverse) {
    if (node.output(0) != element.value || trace_back(graph, node, element)) continue;
    const Shape& shape = graph[element.value].shape.value();
    if (!node.is("Concat") || element.nodes == 0 || shape.size() != 4 || shape[0] != b[0] ||
        !shape[1].is_fixed() || !b[1].is_multiple_of(shape[1]))
      break;
    const Expr head = i[1] / Expr(b[1] / shape[1]);
    if (element.indices == Indices{i[0], head, i[2], i[3]} && part_of(shape, 2) == Shape{b[2], b[3]})
      return CacheOperand{element.value, false, element.scale};
    if (element.indices == Indices{i[0], head, i[3], i[2]} && part_of(shape, 2) == Shape{b[3], b[2]})
      return CacheOperand{element.value, true, element.scale};
    break;
  }
  return std::nullopt;
}

}  // namespace

bool would_copy_cache(const Graph& graph, const Operation& matmul) {
  return matmul.part_of.empty() && copied_cache(graph, matmul);
}

void expand_cache_product(Expansion& op) {
  const auto [cache, is_transposed, scale] = copied_cache(op.graph(), op.node).value();
  ValueId rows = op.input(0);
  if (scale != 1) rows = op.apply("Mul", {rows, op.scalar(scale, op.type(rows))});
  op.yield(grouped_product(op, rows, is_transposed ? op.transpose(cache, {0, 1, 3, 2}) : cache, 1));
}

}  // namespace autotune::graph
