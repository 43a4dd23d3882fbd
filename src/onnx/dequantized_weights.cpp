#include "onnx/dequantized_weights.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "onnx/block_weights.h"
#include "onnx/integer_sums.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

const Operation* maker_so_far(const Graph& graph, ValueId id) {
  for (const Operation& node : graph.nodes | std::views::reverse) {
    if (std::ranges::count(node.outputs, id) > 0) return &node;
  }
  return nullptr;
}

bool is_all_zeros(const Value& value) {
  if (!value.data) return false;
  const Elements stored = value.packed ? value.packed() : value.data()->elements();
  return std::ranges::all_of(*stored.bytes(), [](char byte) { return byte == 0; });
}

bool dequantizes_bytes_in_float32(const Graph& graph, const Operation& node) {
  return node.is("DequantizeLinear") && holds_bytes(graph[node.input(0)].type) &&
         graph[node.input(1)].type == DType::kFloat32 && graph[node.output(0)].type == DType::kFloat32;
}

// Whether integer_products.h will take the product of these rows, and keep its weights as small as they are.
bool suits_integer_task(const Graph& graph, ValueId rows, const Operation& weights, int64_t depth) {
  const Operation* node = maker_so_far(graph, rows);
  while (node != nullptr && is_among(node->op, {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}))
    node = maker_so_far(graph, node->input(0));
  if (node == nullptr || !dequantizes_bytes_in_float32(graph, *node) ||
      !dequantizes_bytes_in_float32(graph, weights))
    return false;
  const std::optional<Shape>& scales = graph[node->input(1)].shape;
  const bool is_symmetric = graph[weights.input(0)].type == DType::kInt8 &&
                            (weights.input(2) == kAbsent || is_all_zeros(graph[weights.input(2)]));
  return scales && count_of(*scales) == 1 && room_in_sums(depth, is_symmetric) >= 0;
}

struct DequantizedMatrix {
  Operation dequantize;
  int64_t depth_axis = 0;  // of the stored integers
  int64_t block_size = 0;  // it fills whole bytes
};

std::optional<DequantizedMatrix> dequantized_matrix(const Graph& graph, const Operation& product) {
  const Value& matrix = graph[product.input(1)];
  const Value& rows = graph[product.input(0)];
  if (!matrix.constant || matrix.data || matrix.shape.value().size() != 2 || count_of(*matrix.shape) == 0 ||
      rows.constant || rows.type != matrix.type || !is_real(rows.type) || rows.type == DType::kFloat64)
    return std::nullopt;
  int64_t depth_axis = product.integer("transB", 0) != 0 ? 1 : 0;
  const Operation* node = maker_so_far(graph, product.input(1));
  if (node != nullptr && node->is("Transpose")) {
    depth_axis = node->ints("perm").at(depth_axis);
    node = maker_so_far(graph, node->input(0));
  }
  if (node == nullptr || !node->is("DequantizeLinear")) return std::nullopt;
  const Value& stored = graph[node->input(0)];
  const int bits = bits_of(stored.type);
  if (!stored.type.is_readable() || !is_integer(stored.type.dtype()) || bits > 8 ||
      !is_real(graph[node->input(1)].type) ||
      (node->input(2) != kAbsent && graph[node->input(2)].type != stored.type))
    return std::nullopt;

  const int64_t depth = stored.shape.value()[depth_axis].fixed(), whole = round_up(depth, 8 / bits);
  const int64_t block_size = std::min(node->integer("block_size", 0), whole);
  const bool fits = block_size > 0 ? node->integer("axis") == depth_axis && block_size * bits % 8 == 0
                                   : node->integer("axis", -1) != depth_axis &&
                                         !suits_integer_task(graph, product.input(0), *node, depth);
  if (!fits) return std::nullopt;
  return DequantizedMatrix{*node, depth_axis, block_size > 0 ? block_size : whole};
}

BlockWeights weights_of_matrix(Expansion& op, const DequantizedMatrix& matrix) {
  const Operation& node = matrix.dequantize;
  const auto by_columns = [&](ValueId x) { return matrix.depth_axis == 0 ? op.transpose(x, {1, 0}) : x; };
  const ValueId integers = by_columns(node.input(0));
  const ElementType type = op.type(integers);
  const int64_t bits = bits_of(type);
  const Shape blocks = {op.shape(integers)[0], ceil_div(op.shape(integers)[1], matrix.block_size)};
  const auto for_blocks = [&](ValueId x) {
    if (node.integer("block_size", 0) > 0 && op.shape(x).size() == 2) return by_columns(x);
    return op.apply("Expand", {op.reshape(x, {count_of(op.shape(x)), 1}), op.dims(blocks)});
  };

  // Signed integers are raised to unsigned fields, whose usual zero point is the middle.
  const int64_t offset = is_unsigned(type.dtype()) ? 0 : 1 << (bits - 1);
  BlockWeights weights{
      .bytes = op.apply("autotune.PackFields", {integers},
                        {{"bits", bits}, {"block_size", matrix.block_size}, {"offset", offset}}),
      .scales = for_blocks(op.cast(node.input(1), narrowest_type(op[node.input(1)]))),
      .bits = bits};
  const ValueId zeros = node.input(2);
  if (offset > 0 && (zeros == kAbsent || is_all_zeros(op[zeros]))) return weights;
  const ValueId given = zeros != kAbsent ? op.cast(zeros, DType::kInt32) : op.scalar(0, DType::kInt32);
  const ValueId raised = op.apply("Add", {given, op.scalar(real(offset), DType::kInt32)});
  weights.zeros = for_blocks(op.cast(raised, DType::kUInt8));
  return weights;
}

}  // namespace

bool has_dequantized_weights(const Graph& graph, const Operation& product) {
  return dequantized_matrix(graph, product).has_value();
}

void expand_dequantized_product(Expansion& op) {
  const DequantizedMatrix matrix = dequantized_matrix(op.graph(), op.node).value();
  ValueId rows = op.widened(op.input(0));
  if (op.node.integer("transA", 0) != 0) {
    Ints order = all_axes(std::ssize(op.shape(rows)));
    std::swap(order[order.size() - 2], order.back());
    rows = op.transpose(rows, order);
  }

  const auto times = [&](ValueId x, double factor) {
    return factor == 1 ? x : op.apply("Mul", {x, op.scalar(factor, DType::kFloat32)});
  };
  ValueId y = times(block_product(op, rows, weights_of_matrix(op, matrix), false), op.node.real("alpha", 1));
  if (const double beta = op.node.real("beta", 1); op.has(2) && beta != 0)
    y = op.apply("Add", {y, times(op.widened(op.input(2)), beta)});
  op.yield(y);
}

}  // namespace autotune::graph
