#include "onnx/channels_last.h"

#include <algorithm>

#include "onnx/integer_sums.h"
#include "onnx/rewriter.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

bool has_channels_last(const Operation& node) { return node.integer("channels_last", 0) != 0; }

// For a rank of at least 2.
Ints channels_to_front(size_t rank) {
  Ints perm = all_axes(static_cast<int64_t>(rank));
  std::rotate(perm.begin() + 1, perm.end() - 1, perm.end());
  return perm;
}

Ints channels_to_back(size_t rank) {
  Ints perm = all_axes(static_cast<int64_t>(rank));
  std::rotate(perm.begin() + 1, perm.begin() + 2, perm.end());
  return perm;
}

Dims extents_in_order(const Dims& shape, const Ints& perm) {
  Dims moved;
  for (const int64_t axis : perm) moved.push_back(shape[axis]);
  return moved;
}

// The image whose channels a Transpose moved to the back to make this value, or kAbsent.
ValueId image_behind(const Rewriter& graph, ValueId id, size_t rank) {
  const Operation* node = graph.maker(id, "Transpose");
  return node != nullptr && node->ints("perm") == channels_to_back(rank) ? node->inputs[0] : kAbsent;
}

// Those that lie between the convolutions of a quantised network.
bool suits_either_layout(const Operation& node) {
  if (node.is("QuantizeLinear") || node.is("DequantizeLinear")) return node.integer("block_size", 0) == 0;
  return node.qualified_op() == kQLinearAdd ||
         (node.domain.empty() &&
          is_among(node.op, {"Add", "Clip", "Concat", "Div", "HardSigmoid", "HardSwish", "LeakyRelu", "Mul",
                             "Relu", "Sigmoid", "Sub", "Tanh"}));
}

Rewriter::Ids with_channels_first(Rewriter& graph, const Operation& node) {
  const Shape shape = graph.shape(node.outputs[0]);
  const size_t rank = shape.size();
  if (rank < 3) return {};
  const Ints to_front = channels_to_front(rank), to_back = channels_to_back(rank);
  const auto is_moved = [&](ValueId id) { return image_behind(graph, id, rank) != kAbsent; };
  if (std::ranges::none_of(node.inputs, is_moved)) return {};
  if (node.is("Transpose") && node.ints("perm") == to_front)
    return {image_behind(graph, node.inputs[0], rank)};
  if (!suits_either_layout(node)) return {};

  Rewriter::Ids inputs = node.inputs;
  for (ValueId& input : inputs) {
    if (is_moved(input)) {
      input = image_behind(graph, input, rank);
    } else if (input != kAbsent && count_of(graph.shape(input)) != 1) {
      if (graph.shape(input).size() != rank) return {};
      input = graph.transpose(input, to_front);
    }
  }
  Rewriter::Attributes attributes = node.attributes;
  if (node.is("Concat")) attributes["axis"] = to_back[node.integer("axis")];
  const ValueId image = graph.add(node.qualified_op(), inputs, graph.type(node.outputs[0]),
                                  extents_in_order(shape, to_front), attributes);
  return {graph.transpose(image, to_back)};
}

}  // namespace

Dims image_shape(const Inference& op, int64_t least_rank, int64_t most_rank) {
  const Dims shape = op.shape(0, least_rank, most_rank);
  return has_channels_last(op.node) ? extents_in_order(shape, channels_to_front(shape.size())) : shape;
}

Dims in_node_layout(const Inference& op, const Dims& image) {
  return has_channels_last(op.node) ? extents_in_order(image, channels_to_back(image.size())) : image;
}

ValueId image_input(Expansion& op) {
  const ValueId x = op.input(0);
  return has_channels_last(op.node) ? op.transpose(x, channels_to_front(op.shape(x).size())) : x;
}

ValueId in_node_layout(Expansion& op, ValueId image) {
  return has_channels_last(op.node) ? op.transpose(image, channels_to_back(op.shape(image).size())) : image;
}

Expansion::Attributes window_attributes(const Expansion& op) {
  Expansion::Attributes attributes = op.node.attributes;
  attributes.erase("channels_last");
  return attributes;
}

void cancel_layout_transposes(Graph& graph) {
  const auto moves_channels = [](const Operation& node) {
    return node.is("Transpose") && (node.part_of.ends_with("QLinearConv") || node.part_of.ends_with("Pool"));
  };
  if (std::ranges::any_of(graph.nodes, moves_channels)) Rewriter::run(graph, with_channels_first);
}

}  // namespace autotune::graph
