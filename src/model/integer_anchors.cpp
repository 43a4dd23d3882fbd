#include "model/integer_anchors.h"

#include "onnx/integer_sums.h"
#include "support/error.h"

namespace autotune::graph {
namespace {

// The shape of the anchor's output, with ones in place of all but its channels.
Shape channels_alone(const Anchor& anchor, const Shape& whole) {
  Shape shape(whole.size(), 1);
  if (anchor.channels == Channels::kNone) return shape;
  const size_t axis = anchor.channels == Channels::kSecond ? 1 : whole.size() - 1;
  shape[axis] = whole[axis];
  return shape;
}

void add_zero_points(Anchor& anchor, const Dataflow& flow, const Shape& channels) {
  const Operation& node = *anchor.node;
  if (const ValueId zero = node.input(2); zero != kAbsent) {
    if (count_of(flow.shape(zero)) != 1) throw InputError("its zero point changes from row to row");
    anchor.spelling.set("zero_point", true);
    anchor.operands.push_back({zero});
  }
  if (const ValueId zero = node.input(3); zero != kAbsent) {
    const Shape& shape = flow.shape(zero);
    if (!shape.empty() && count_of(shape) != shape.back())
      throw InputError("its zero points change from matrix to matrix");
    anchor.spelling.set("weight_zero_point", true);
    anchor.operands.push_back({zero, channels});
  }
}

void add_integer_bias(Anchor& anchor, const Dataflow& flow, const Shape& channels) {
  const Operation* add = flow.sole_reader(anchor.output);
  if (add == nullptr || !add->is("Add") || flow[add->output(0)].shape != flow.shape(anchor.output)) return;
  const ValueId bias = add->input(add->input(0) == anchor.output ? 1 : 0);
  if (flow[bias].type != DType::kInt32 ||
      !flow.is_constant_along(bias, channels, all_axes(std::ssize(channels))))
    return;
  anchor.operands.push_back({bias, channels});
  anchor.epilogue.add_bias();
  anchor.cover(*add);
}

}  // namespace

void take_bytes(Anchor& anchor, const Dataflow& flow) {
  ValueId& x = anchor.operands[0].value;
  const Operation* widen = flow.producer(x);
  const bool is_widened = widen != nullptr && widen->qualified_op() == kWiden;
  if (is_widened) {
    anchor.cover(*widen);
    x = widen->input(0);
  }
  const bool keeps_bytes = is_any(*anchor.node, {"MaxPool", "GlobalMaxPool"}) && holds_bytes(flow[x].type);
  anchor.reads_bytes = is_widened || keeps_bytes || is_integer_product(*anchor.node);
}

void add_integer_operands(Anchor& anchor, const Dataflow& flow) {
  const Operation& node = *anchor.node;
  anchor.spelling.set("weight_dtype", name_of(flow[node.input(1)].type));
  if (node.has("weight_limit"))
    anchor.spelling.set("weight_range", Ints{-node.integer("weight_limit"), node.integer("weight_limit")});
  const Shape channels = channels_alone(anchor, flow.shape(anchor.output));
  add_zero_points(anchor, flow, channels);
  add_integer_bias(anchor, flow, channels);
}

}  // namespace autotune::graph
