// ONNX Runtime's quantised operators. Each dequantises its inputs, applies a float operator, and quantises.
//
// A model magnifies one rounding that goes the other way. So the two that most CNNs have are defined with the
// very arithmetic of ONNX Runtime, and the others are expanded.

#include "onnx/channels_last.h"
#include "onnx/integer_sums.h"
#include "onnx/operators.h"
#include "onnx/quantization.h"
#include "onnx/window.h"

namespace autotune::graph {
namespace {

// The scale at that position, and the zero point at the next.
Expansion::Ids scale_and_zero(Expansion& op, size_t position, ElementType type) {
  require(holds_bytes(type), "it is not defined for {}", name_of(type));
  const ValueId scale = op.input(position);
  require(count_of(op.shape(scale)) == 1, "its scale '{}' is not a single element", op[scale].name);
  return {scale, op.has(position + 1) ? op.input(position + 1) : op.scalar(0, type)};
}

ValueId dequantized_input(Expansion& op, size_t position) {
  const ValueId x = op.input(position);
  return op.apply("DequantizeLinear", Expansion::Ids{x} + scale_and_zero(op, position + 1, op.type(x)));
}

void yield_quantized(Expansion& op, ValueId real, size_t scale) {
  op.yield(op.apply("QuantizeLinear",
                    Expansion::Ids{real} + scale_and_zero(op, scale, op.type(op.node.output(0)))));
}

// The float operator is the one whose name follows "QLinear".
std::string float_op_of(const Operation& node) { return node.op.substr(std::string_view("QLinear").size()); }

void expand_qlinear_unary(Expansion& op) {
  const ValueId x = image_input(op);
  const ValueId real = op.apply("DequantizeLinear", Expansion::Ids{x} + scale_and_zero(op, 1, op.type(x)));
  const ValueId y = op.apply(float_op_of(op.node), {real}, window_attributes(op));
  op.yield(
      in_node_layout(op, op.apply("QuantizeLinear", Expansion::Ids{y} + scale_and_zero(op, 3, op.type(x)))));
}

void infer_qlinear_binary(Inference& op) {
  for (const size_t scale : {1, 4, 6}) require(op.has(scale), "input {} is missing", scale);
  op.yield(op.broadcast(op.shape(0), op.shape(3)));
}

void expand_qlinear_mul(Expansion& op) {
  yield_quantized(op, op.apply("Mul", {dequantized_input(op, 0), dequantized_input(op, 3)}), 6);
}

Expr single_parameter(const Definition& op, size_t position, DType dtype) {
  const FieldPtr given = op.optional_input(position);
  if (given == nullptr && is_integer(dtype)) return 0.0;
  require(op.input(position)->elements() == 1 && given->dtype == dtype, "input {} is not a single {}",
          position, name_of(dtype));
  return cast(given->only_element(), DType::kFloat32);
}

// Worked out once, and not for each element.
Expr stored_number(const Definition& op, const Expr& number) {
  const FieldPtr field = uniform(op.node.name, {}, DType::kFloat32, number);
  op.store.store(*field);
  return field->only_element();
}

void define_qlinear_add(const Definition& op) {
  const DType type = op.dtype();
  require(holds_bytes(type) && op.input(3)->dtype == type, "it is not defined for {} and {}", name_of(type),
          name_of(op.input(3)->dtype));
  const int64_t shift = op.node.integer("was_signed", 0) * 128;
  const auto own = [shift](const Expr& x) {
    return shift != 0 ? cast(x, DType::kFloat32) - real(shift) : cast(x, DType::kFloat32);
  };
  const auto zero = [&](size_t position) { return own(single_parameter(op, position, type)); };
  const auto ratio = [&](size_t position) {
    return stored_number(
        op, single_parameter(op, position, DType::kFloat32) / single_parameter(op, 6, DType::kFloat32));
  };
  const Expr of_a = ratio(1), of_b = ratio(4);
  // A fused multiply-add, which the folding of constants would not otherwise make.
  const auto wide = [](const Expr& x) { return cast(x, DType::kFloat64); };
  const Expr zeros = cast(wide(of_a) * wide(zero(2)) + wide(of_b * zero(5)), DType::kFloat32);
  const Expr offset = stored_number(op, zero(7) - zeros);
  op.yield([=, a = op.input(0), b = op.input(3)](const Indices& i) {
    const Expr sum = own(broadcast_at(*a, i)) * of_a + (own(broadcast_at(*b, i)) * of_b + offset);
    return quantize(sum, integer_constant(shift, DType::kInt32), type);
  });
}

void define_requantize_mean(const Definition& op) {
  const auto parameter = [&](size_t position) {
    return cast(op.input(position)->only_element(), DType::kFloat32);
  };
  const Expr count = cast(op.node.dim("count"), DType::kFloat32);
  op.yield([mean = op.input(0), count, zero = parameter(2), ratio = parameter(1) / (parameter(3) * count),
            to = op.input(4)](const Indices& i) {
    return quantized_quotient((rounded(mean->at(i) * count) - zero * count) * ratio, to->only_element(),
                              to->dtype);
  });
}

void infer_qlinear_where(Inference& op) {
  op.yield(op.broadcast(op.shape(0), op.broadcast(op.shape(1), op.shape(4))), op.type(1));
}

void expand_qlinear_where(Expansion& op) {
  yield_quantized(op, op.apply("Where", {op.input(0), dequantized_input(op, 1), dequantized_input(op, 4)}),
                  7);
}

void infer_qlinear_concat(Inference& op) {
  Shape shape = op.shape(2, 1);
  const int64_t rank = std::ssize(shape), axis = op.settle_axis({}, rank);
  for (size_t i = 5; i < op.node.inputs.size(); i += 3) shape[axis] += op.shape(i, rank, rank)[axis];
  op.yield(shape, op.type(2));
}

void expand_qlinear_concat(Expansion& op) {
  Expansion::Ids parts;
  for (size_t i = 2; i < op.node.inputs.size(); i += 3) parts.push_back(dequantized_input(op, i));
  yield_quantized(op, op.apply("Concat", parts, op.node.attributes), 0);
}

// Before opset 13, a softmax worked on all the axes from its own on.
void expand_qlinear_softmax(Expansion& op) {
  const ValueId x = dequantized_input(op, 0);
  const Shape shape = op.shape(x);
  const int64_t axis = positive_axis(op.node.integer("axis", -1), std::ssize(shape));
  const Shape rows =
      op.node.integer("opset") < 13 ? part_of(shape, 0, axis) + Shape{count_of(part_of(shape, axis))} : shape;
  yield_quantized(op, op.reshape(op.apply("Softmax", {op.reshape(x, rows)}, {{"axis", axis}}), shape), 3);
}

void infer_qlinear_reduce_mean(Inference& op) {
  Ints axes = positive_axes(op.node.ints("axes", Ints()), op.rank(0));
  if (axes.empty()) axes = all_axes(op.rank(0));
  op.set("axes", axes);
  const bool keeps = op.settle_integer("keepdims", 1) != 0;
  Shape shape;
  for (int64_t axis = 0; axis < op.rank(0); ++axis) {
    const bool is_reduced = std::ranges::count(axes, axis) > 0;
    if (keeps || !is_reduced) shape.push_back(is_reduced ? 1 : op.shape(0)[axis]);
  }
  op.yield(shape);
}

void expand_qlinear_reduce_mean(Expansion& op) {
  const Expansion::Ids inputs{dequantized_input(op, 0), op.ints(op.node.ints("axes"))};
  yield_quantized(op, op.apply("ReduceMean", inputs, {{"keepdims", op.node.integer("keepdims")}}), 3);
}

// These nodes keep the file's other attributes, for their parts to settle.
void infer_quantized_pool(Inference& op) {
  Inference settled = op;
  op.yield(pooled(settled));
}

void infer_nhwc_max_pool(Inference& op) {
  op.set("channels_last", int64_t{1});
  infer_quantized_pool(op);
}

void expand_nhwc_max_pool(Expansion& op) {
  op.yield(in_node_layout(op, op.apply("MaxPool", {image_input(op)}, window_attributes(op))));
}

void infer_quantized_embed_norm(Inference& op) {
  const Dims ids = op.shape(0, 2, 2);
  op.yield(ids + Dims{op.shape(2, 2, 2)[1]}, op.type(8));
  op.yield({ids[0]}, DType::kInt32);
}

// Three tables, gamma and beta; after the mask, the scales of those five; then their zero points.
void expand_quantized_embed_norm(Expansion& op) {
  Expansion::Ids inputs{op.input(0), op.optional_input(1)};
  for (size_t i = 2; i < 7; ++i) {
    inputs.push_back(
        op.has(i) ? op.apply("DequantizeLinear", {op.input(i), op.input(i + 6), op.optional_input(i + 11)})
                  : kAbsent);
  }
  inputs.push_back(op.optional_input(7));
  const Expansion::Ids results =
      op.apply_many("com.microsoft.EmbedLayerNormalization", inputs, 2, op.node.attributes);
  for (const size_t i : {0, 1}) op.yield(results[i], i);
}

}  // namespace

OperatorRows qlinear_operators() {
  return {
      {kQLinearAdd, "", infer_qlinear_binary, define_qlinear_add},
      {kRequantizeMean, "count", [](Inference& op) { op.yield(op.shape(0), op.type(4)); },
       define_requantize_mean},
      expanded_openly("com.microsoft.QLinearMul", "", infer_qlinear_binary, expand_qlinear_mul),
      expanded_openly("com.microsoft.QLinearSigmoid", "", same_shape, expand_qlinear_unary),
      expanded_openly("com.microsoft.QLinearLeakyRelu", "alpha", same_shape, expand_qlinear_unary),
      expanded_openly("com.microsoft.QLinearSoftmax", "axis opset", same_shape, expand_qlinear_softmax),
      expanded_openly("com.microsoft.QLinearWhere", "", infer_qlinear_where, expand_qlinear_where),
      expanded_openly("com.microsoft.QLinearConcat", "axis", infer_qlinear_concat, expand_qlinear_concat),
      expanded_openly("com.microsoft.QLinearReduceMean", "axes keepdims", infer_qlinear_reduce_mean,
                      expand_qlinear_reduce_mean),
      expanded_openly("com.microsoft.QLinearAveragePool",
                      "auto_pad ceil_mode channels_last=0|1 count_include_pad kernel_shape pads strides",
                      infer_quantized_pool, expand_qlinear_unary),
      expanded_openly("com.microsoft.QLinearGlobalAveragePool", "channels_last=0|1", infer_global_pool,
                      expand_qlinear_unary),
      expanded_openly("com.microsoft.NhwcMaxPool", "auto_pad ceil_mode dilations kernel_shape pads strides",
                      infer_nhwc_max_pool, expand_nhwc_max_pool),
      expanded("com.microsoft.QEmbedLayerNormalization", "epsilon", infer_quantized_embed_norm,
               expand_quantized_embed_norm),
  };
}

}  // namespace autotune::graph
