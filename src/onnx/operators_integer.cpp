// Products of 8-bit integers. ConvInteger and MatMulInteger make the sums, and the others expand into them.

#include "onnx/channels_last.h"
#include "onnx/integer_sums.h"
#include "onnx/open_extents.h"
#include "onnx/operators.h"
#include "onnx/quantization.h"
#include "onnx/window.h"

namespace autotune::graph {
namespace {

void check_integer_operand(const Inference& op, size_t operand) {
  require(holds_bytes(op.type(operand)), "it is not defined for {}", name_of(op.type(operand)));
  require(!op.has(operand + 2) || op.type(operand + 2) == op.type(operand),
          "the zero point of '{}' is not of its type, {}", op.value(operand).name, name_of(op.type(operand)));
  require(op.node.inputs.size() <= 4, "it has {} inputs, but can have at most 4", op.node.inputs.size());
}

// A zero point or a scale, in the shape in which it broadcasts to the weights of a convolution, to the rows
// of a product's first operand, or to the columns of its second.
Shape by_filters(const Shape& given, size_t rank) {
  return count_of(given) == 1 ? Shape() : given + Shape(rank - 1, 1);
}

Shape by_rows(const Shape& given) {
  if (count_of(given) == 1) return {};
  return given.size() == 1 ? given + Shape{1} : given;
}

Shape by_columns(const Shape& given) { return count_of(given) == 1 ? Shape() : given; }

// `summed` counts from the last axis.
void require_one_for_each_sum(SizeChecks& op, const Shape& spread, Shape operand, size_t summed,
                              std::string_view what) {
  const std::string complaint =
      fmt::format("the {} {} does not fit the operand {}", what, list_text(spread), list_text(operand));
  operand[operand.size() - std::min(summed, operand.size())] = 1;
  require_stretches_to(op, spread, operand, complaint);
}

void infer_conv_integer(Inference& op) {
  for (const size_t operand : {0, 1}) check_integer_operand(op, operand);
  op.yield(convolved(op, 1, 4), DType::kInt32);
  require(!op.has(2) || count_of(op.shape(2)) == 1, "its input has more than one zero point");
  require(!op.has(3) || count_of(op.shape(3)) == 1 || op.shape(3) == Shape{op.shape(1)[0]},
          "its weights need one zero point, or one for each of their {} filters", op.shape(1)[0]);
}

void infer_matmul_integer(Inference& op) {
  for (const size_t operand : {0, 1}) check_integer_operand(op, operand);
  op.yield(matmul_shape(op, op.shape(0, 1), op.shape(1, 1)), DType::kInt32);
  if (op.has(2)) require_one_for_each_sum(op, by_rows(op.shape(2)), op.shape(0), 1, "zero point");
  if (op.has(3)) require_one_for_each_sum(op, by_columns(op.shape(3)), op.shape(1), 2, "zero point");
}

// The same node, of int32 operands that have lost their zero points.
Definition without_zero_points(const Definition& op) {
  Definition plain{op.graph, op.node, op.store, {}, op.results};
  for (const size_t position : {0, 1}) {
    const FieldPtr x = op.input(position);
    FieldPtr zero = op.optional_input(position + 2);
    if (zero != nullptr) {
      zero = reshaped(zero, op.node.is("ConvInteger") ? by_filters(zero->shape, x->shape.size())
                            : position == 0           ? by_rows(zero->shape)
                                                      : by_columns(zero->shape));
    }
    plain.inputs.push_back(derive({x, zero}, x->shape, [x, zero](const Indices& i) {
      return less_zero_point(x->at(i), zero != nullptr ? broadcast_at(*zero, i) : Expr());
    }));
    plain.inputs.back()->dtype = DType::kInt32;
  }
  return plain;
}

void define_rescale(const Definition& op) {
  const FieldPtr scale = op.input(1);
  op.store.store_unless_view(*scale);
  op.yield([x = op.input(0), scale, zero = op.optional_input(2)](const Indices& i) {
    const Expr steps = cast(x->at(i), DType::kFloat32);
    return (zero != nullptr ? steps - cast(zero->only_element(), DType::kFloat32) : steps) *
           broadcast_at(*scale, i);
  });
}

void define_requantize(const Definition& op) {
  const FieldPtr scale = op.input(1);
  op.store.store_unless_view(*scale);
  const bool fits = op.node.has("shrinks") && op.input(0)->dtype == DType::kInt32;
  op.yield([sums = op.input(0), scale, zero = op.input(2), fits](const Indices& i) {
    return quantize(cast(sums->at(i), DType::kFloat32) * broadcast_at(*scale, i), zero->only_element(),
                    zero->dtype, fits ? Magnitude::kWithinInt32 : Magnitude::kAny);
  });
}

void define_flip_sign(const Definition& op) {
  op.yield([x = op.input(0)](const Indices& i) {
    return cast(x->at(i), DType::kInt32) +
           integer_constant(x->dtype == DType::kInt8 ? 128 : -128, DType::kInt32);
  });
}

void infer_scaled_sums(Inference& op, ElementType type) {
  require_stretches_to(op, op.shape(1), op.shape(0), "its scales do not fit its result");
  op.yield(op.shape(0), type);
}

ValueId real_input(Expansion& op, size_t position) {
  require_real(op.type(op.input(position)));
  return op.input(position);
}

ValueId single_scale(Expansion& op, size_t position) {
  const ValueId scale = real_input(op, position);
  require(count_of(op.shape(scale)) == 1, "its scale '{}' is not a single element",
          op[op.node.inputs[position]].name);
  return op.reshape(scale, {});
}

// The scale of each sum of a matrix product, in the type of the two that it is made of.
ValueId scale_of_product(Expansion& op, ValueId a, ValueId a_scale, ValueId b, ValueId b_scale) {
  const Shape rows = by_rows(op.shape(a_scale)), columns = by_columns(op.shape(b_scale));
  require_one_for_each_sum(op, rows, op.shape(a), 1, "scale");
  require_one_for_each_sum(op, columns, op.shape(b), 2, "scale");
  require((rows.empty() || op.shape(b).size() > 1) && (columns.size() < 2 || op.shape(a).size() > 1),
          "a vector and a batch of scales are not covered");
  return op.apply("Mul", {op.reshape(a_scale, rows), op.reshape(b_scale, columns)});
}

// The output's scale is at that position, and its zero point at the next.
ValueId requantized_sums(Expansion& op, ValueId sums, ValueId scale, size_t position) {
  const ValueId zero = op.has(position + 1) ? op.input(position + 1) : op.scalar(0, DType::kUInt8);
  require(holds_bytes(op.type(zero)), "its output cannot be of {}", name_of(op.type(zero)));
  require(count_of(op.shape(zero)) == 1, "its output has more than one zero point");
  const ValueId ratio = op.apply("Div", {scale, single_scale(op, position)});
  return op.apply(kRequantize, {sums, op.cast(ratio, DType::kFloat32), zero});
}

ValueId plus_int32_bias(Expansion& op, ValueId sums, ValueId bias) {
  require(op.type(bias) == DType::kInt32, "its bias is of {}, and not of int32", name_of(op.type(bias)));
  require_stretches_to(op, op.shape(bias), op.shape(sums), "its bias is larger than its product");
  return op.apply("Add", {sums, bias});
}

void infer_qlinear_conv(Inference& op) {
  Inference settled = op;  // the node keeps the file's attributes, for its part to settle
  op.yield(convolved(settled, 3, 8), op.type(7));
}

void expand_qlinear_conv(Expansion& op) {
  ValueId sums =
      op.apply("ConvInteger", {image_input(op), op.input(3), op.optional_input(2), op.optional_input(5)},
               window_attributes(op));
  const Shape made = op.shape(sums), channels = by_filters({made[1]}, made.size() - 1);
  if (op.has(8)) sums = plus_int32_bias(op, sums, op.reshape(op.input(8), channels));
  const ValueId of_weights = real_input(op, 4);
  const Dim count = count_of(op.shape(of_weights));
  require(count == 1 || count == made[1], "its weights have {} scales for {} filters", count, made[1]);
  const ValueId spread = op.reshape(of_weights, count == 1 ? Shape() : channels);
  op.yield(in_node_layout(op, requantized_sums(op, sums, op.apply("Mul", {single_scale(op, 1), spread}), 6)));
}

void expand_qlinear_matmul(Expansion& op) {
  const ValueId a = op.input(0), b = op.input(3);
  const ValueId sums = op.apply("MatMulInteger", {a, b, op.optional_input(2), op.optional_input(5)});
  op.yield(requantized_sums(op, sums, scale_of_product(op, a, real_input(op, 1), b, real_input(op, 4)), 6));
}

Ints qgemm_order(const Operation& node, std::string_view attribute) {
  return node.integer(attribute, 0) != 0 ? Ints{1, 0} : Ints{0, 1};
}

void infer_qgemm(Inference& op) {
  const ElementType quantized = op.has(8) ? op.type(8) : DType::kUInt8;
  op.yield({op.shape(0, 2, 2)[qgemm_order(op.node, "transA")[0]],
            op.shape(3, 2, 2)[qgemm_order(op.node, "transB")[1]]},
           op.has(7) ? quantized : DType::kFloat32);
}

void expand_qgemm(Expansion& op) {
  const ValueId a = op.transpose(op.input(0), qgemm_order(op.node, "transA"));
  const ValueId b = op.transpose(op.input(3), qgemm_order(op.node, "transB"));
  ValueId sums = op.apply("MatMulInteger", {a, b, op.optional_input(2), op.optional_input(5)});
  if (op.has(6)) sums = plus_int32_bias(op, sums, op.input(6));
  const ValueId of_a = single_scale(op, 1);
  const ValueId with_alpha = op.apply("Mul", {op.scalar(op.node.real("alpha", 1), op.type(of_a)), of_a});
  const ValueId scale = scale_of_product(op, a, with_alpha, b, real_input(op, 4));
  if (op.has(7)) return op.yield(requantized_sums(op, sums, scale, 7));
  op.yield(op.apply(kRescale, {sums, op.cast(scale, DType::kFloat32)}));
}

void yield_with_real_bias(Expansion& op, ValueId product, size_t bias) {
  if (!op.has(bias)) return op.yield(product);
  require_stretches_to(op, op.shape(op.input(bias)), op.shape(product),
                       "its bias is larger than its product");
  op.yield(op.apply("Add", {product, op.cast(real_input(op, bias), DType::kFloat32)}));
}

void expand_matmul_integer_to_float(Expansion& op) {
  const ValueId product = real_product(op, {op.input(0), op.input(2), op.optional_input(4)},
                                       {op.input(1), op.input(3), op.optional_input(5)});
  yield_with_real_bias(op, product, 6);
}

void expand_dynamic_quantize_matmul(Expansion& op) {
  const Expansion::Ids a = op.apply_many("DynamicQuantizeLinear", {op.input(0)}, 3);
  yield_with_real_bias(
      op, real_product(op, {a[0], a[1], a[2]}, {op.input(1), op.input(2), op.optional_input(3)}), 4);
}

// It multiplies its first input by input `second`, and has the type of input `typed`.
OperatorRow::Infer infer_product_with(size_t second, size_t typed) {
  return
      [=](Inference& op) { op.yield(matmul_shape(op, op.shape(0, 1), op.shape(second, 1)), op.type(typed)); };
}

}  // namespace

ValueId real_product(Expansion& op, const QuantizedValue& a, const QuantizedValue& b) {
  const auto single = [&](ValueId scale) {
    require_real(op.type(scale));
    return op.cast(scale, DType::kFloat32);
  };
  const ValueId sums = op.apply("MatMulInteger", {a.integers, b.integers, a.zero, b.zero});
  return op.apply(kRescale,
                  {sums, scale_of_product(op, a.integers, single(a.scale), b.integers, single(b.scale))});
}

OperatorRows integer_operators() {
  const std::string of_conv = "auto_pad dilations group kernel_shape pads strides";
  return {
      {"ConvInteger", of_conv, infer_conv_integer,
       [](const Definition& op) { define_conv(without_zero_points(op)); }},
      {"MatMulInteger", "", infer_matmul_integer,
       [](const Definition& op) { define_matmul(without_zero_points(op)); }},
      {kRescale, "", [](Inference& op) { infer_scaled_sums(op, DType::kFloat32); }, define_rescale},
      {kRequantize, "shrinks", [](Inference& op) { infer_scaled_sums(op, op.type(2)); }, define_requantize},
      {kWiden, "", [](Inference& op) { op.yield(op.shape(0), DType::kFloat32); },
       [](const Definition& op) { op.yield(op.input(0)); }},
      {kFlipSign, "", [](Inference& op) { op.yield(op.shape(0), other_sign(op.type(0))); }, define_flip_sign},
      expanded_openly("QLinearConv", of_conv, infer_qlinear_conv, expand_qlinear_conv),
      expanded_openly("com.microsoft.QLinearConv", of_conv + " channels_last=0|1", infer_qlinear_conv,
                      expand_qlinear_conv),
      expanded_openly("QLinearMatMul", "", infer_product_with(3, 7), expand_qlinear_matmul),
      expanded_openly("com.microsoft.QGemm", "alpha transA transB", infer_qgemm, expand_qgemm),
      expanded_openly("com.microsoft.MatMulIntegerToFloat", "", infer_product_with(1, 2),
                      expand_matmul_integer_to_float),
      expanded_openly("com.microsoft.DynamicQuantizeMatMul", "", infer_product_with(1, 0),
                      expand_dynamic_quantize_matmul),
  };
}

}  // namespace autotune::graph
