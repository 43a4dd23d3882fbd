// Operators that quantise or dequantise element by element.

#include <climits>

#include "onnx/narrow_types.h"
#include "onnx/open_extents.h"
#include "onnx/operators.h"
#include "onnx/quantization.h"

namespace autotune::graph {
namespace {

// No tensor has a longer axis, and sums with it cannot overflow.
constexpr int64_t kLargestQuantizationBlock = int64_t{1} << 56;

int64_t settle_block_size(Inference& op, int64_t fallback, int64_t least) {
  const int64_t size = op.settle_integer("block_size", fallback);
  require(size >= least && size <= kLargestQuantizationBlock, "its block_size is {}", size);
  return size;
}

// With one scale for the whole tensor, the file's axis may be one that the tensor lacks.
void settle_granularity(Inference& op) {
  if (count_of(op.shape(1)) == 1) {
    op.node.attributes.erase("axis");
    op.node.attributes.erase("block_size");
    require(!op.has(2) || count_of(op.shape(2)) == 1, "it has one scale, but several zero points");
    return;
  }
  const Granularity granularity{op.settle_axis(op.rank(0) == 1 ? 0 : 1, op.rank(0)),
                                settle_block_size(op, 0, 0)};
  for (const size_t input : {1, 2}) granularity.check(op, input, op.shape(0));
}

void infer_quantize(Inference& op) {
  const ElementType type = op.type_named("output_dtype", op.has(2) ? op.type(2) : DType::kUInt8);
  op.yield(op.shape(0), type);
  settle_granularity(op);
}

void infer_dequantize(Inference& op) {
  op.yield(op.shape(0), op.type_named("output_dtype", op.type(1)));
  settle_granularity(op);
}

bool is_narrow_float(ElementType type) { return type.narrow() != nullptr && is_float(type.dtype()); }

// Whether the integers have at most so many bits. ONNX's text applies a float's zero point and its reference
// does not, so that must be 0.
void check_quantized_type(const Definition& op, ElementType type, int most_bits, size_t zero_input) {
  require(is_narrow_float(type) || (is_integer(type.dtype()) && bits_of(type) <= most_bits),
          "it is not defined for {}", name_of(type));
  const FieldPtr zero = op.optional_input(zero_input);
  if (zero == nullptr) return;
  const ElementType zero_type = op.graph[op.node.inputs[zero_input]].type;
  require(zero_type == type, "its zero point is of {}, and not of {}", name_of(zero_type), name_of(type));
  if (is_narrow_float(type)) {
    op.forbid(
        zero, [](const Expr& x) { return logical_not(equal(x, 0)); }, "the zero point of a float is not 0");
  }
}

// Each is read for many elements.
void store_scale_and_zero(const Definition& op) {
  for (const FieldPtr& parameter : part_of(op.inputs, 1)) {
    if (parameter != nullptr && parameter->elements().most() <= 1 << 16)
      op.store.store_unless_view(*parameter);
  }
}

DType division_type_of(const Definition& op) {
  const int64_t number = op.node.integer("precision", 0);
  if (number == 0) return is_float(op.input(1)->dtype) ? op.input(1)->dtype : DType::kFloat64;
  const ElementType type = ElementType::numbered(number);
  require(is_real(type), "its precision is {}", name_of(type));
  return type.dtype();
}

void define_quantize(const Definition& op) {
  const ElementType type = op.graph[op.node.outputs[0]].type;
  check_quantized_type(op, type, 16, 2);
  store_scale_and_zero(op);
  op.yield([x = op.input(0), scale = op.input(1), zero = op.optional_input(2),
            granularity = granularity_of(op.node), precision = division_type_of(op),
            saturate = op.node.integer("saturate", 1) != 0, type](const Indices& i) {
    const Expr quotient =
        cast(cast(x->at(i), precision) / cast(granularity.at(scale, i), precision), precision);
    // A sum with the zero point leaves no negative zero, but the float8 types are only cast.
    if (is_narrow_float(type))
      return cast_to(zero != nullptr && bits_of(type) < 8 ? quotient + 0.0 : quotient, type, {saturate});
    return quantized_quotient(
        precision == DType::kFloat64 ? cast(rounded(quotient), DType::kFloat32) : quotient,
        granularity.at(zero, i), type);
  });
}

void check_dequantized_type(const Definition& op) {
  const ElementType type = op.graph[op.node.outputs[0]].type;
  require(is_real(type), "its output cannot be of {}", name_of(type));
}

Expr dequantized_number(const Expr& x, const Expr& scale, const Expr& zero) {
  const Expr single = cast(scale, DType::kFloat32);
  return is_float(x->dtype()) ? x * single : dequantized(x, single, zero);
}

void define_dequantize(const Definition& op) {
  const ElementType type = op.graph[op.node.inputs[0]].type;
  check_quantized_type(op, type, type == DType::kInt32 ? 32 : 16, 2);
  check_dequantized_type(op);
  store_scale_and_zero(op);
  op.yield([x = op.input(0), scale = op.input(1), zero = op.optional_input(2),
            granularity = granularity_of(op.node)](const Indices& i) {
    return dequantized_number(x->at(i), granularity.at(scale, i), granularity.at(zero, i));
  });
}

void infer_dynamic_quantize(Inference& op) {
  op.yield(op.shape(0), DType::kUInt8);
  op.yield({}, DType::kFloat32);
  op.yield({}, DType::kUInt8);
}

// The bits of the largest element and of the largest negated one, as two int32s. Either is negative if that
// element is. Floats that are not negative have the order of their bits, with NaN last, so one pass of
// integer maxima finds both ends and passes a NaN on.
FieldPtr bits_of_both_ends(const Definition& op, const FieldPtr& x) {
  constexpr int64_t kShortestRow = 256;
  constexpr int64_t kMostOnOneThread = 8192;
  if (x->elements() == 0) return uniform(op.node.name, {2}, DType::kInt32, constant(0, DType::kInt32));
  int64_t outer = x->elements().most() > kMostOnOneThread ? std::ssize(x->shape) : 0;
  while (outer > 0 && product_of(part_of(x->shape, outer)).most() < kShortestRow) --outer;
  const Shape rows = part_of(x->shape, 0, outer);
  FieldPtr of_rows =
      op.store.reduce(op.node.name, Shape{2} + rows, part_of(x->shape, outer), Reduction::kMax,
                      [&](const Indices& place, const Indices& step) {
                        return bitwise(Op::kBitXor, bit_cast(x->at(part_of(place, 1) + step), DType::kInt32),
                                       cast(place[0] * INT32_MIN, DType::kInt32));
                      });
  if (rows.empty()) return of_rows;
  return op.store.reduce(op.node.name, {2}, rows, Reduction::kMax,
                         [&](const Indices& end, const Indices& row) { return of_rows->at(end + row); });
}

FieldPtr stored_scalar(const Definition& op, const Expr& element) {
  FieldPtr field = uniform(op.node.name, {}, element->dtype(), element);
  op.store.store_unless_view(*field);
  return field;
}

void define_dynamic_quantize(const Definition& op) {
  const FieldPtr x = op.input(0);
  require(x->dtype == DType::kFloat32, "it is not defined for {}", name_of(x->dtype));
  op.store.store_unless_view(*x);
  const FieldPtr ends = bits_of_both_ends(op, x);
  const auto reach = [&](int end) { return bit_cast(max(ends->at({end}), 0), DType::kFloat32); };
  const Expr width = reach(0) + reach(1);
  const Expr step = select(equal(width, 0), 1.0, width / 255.0);
  const FieldPtr scale = stored_scalar(op, step);
  // ONNX's reference and ONNX Runtime both turn a NaN here into 255.
  const Expr below = reach(1) / step;
  const FieldPtr zero =
      stored_scalar(op, quantized_quotient(select(less(below, 255), below, 255.0), {}, DType::kUInt8));
  op.yield([=](const Indices& i) {
    return quantized(x->at(i), scale->only_element(), zero->only_element(), DType::kUInt8);
  });
  op.yield(scale, 1);
  op.yield(zero, 2);
}

// Of GatherBlockQuantized, whose uint8 may hold several elements along the last axis.
ElementType gathered_type(const Operation& node, ElementType stored) {
  if (stored != DType::kUInt8 || node.integer("bits") == 8) return stored;
  return node.integer("bits") == 4 ? ElementType::uint4() : ElementType::uint2();
}

void infer_gather_blocks(Inference& op) {
  Shape table = op.shape(0, 1);
  const int64_t rank = std::ssize(table), bits = op.settle_integer("bits", 4);
  const int64_t axis = positive_axis(op.node.integer("gather_axis", 0), rank);
  const Granularity blocks{positive_axis(op.node.integer("quantize_axis", 1), rank),
                           settle_block_size(op, 128, 1)};
  op.set("gather_axis", axis);
  op.set("quantize_axis", blocks.axis);
  const int64_t per_byte = op.type(0) == DType::kUInt8 ? 8 / bits : 1;
  require(per_byte == 1 || blocks.axis == rank - 1,
          "its bytes are packed along the last axis, but its blocks along axis {}", blocks.axis);
  table.back() *= per_byte;
  op.yield(part_of(table, 0, axis) + op.shape(1) + part_of(table, axis + 1), op.type(2));
  require_elements(op, table, "it picks among no rows");
  Shape shape = blocks.parameter_shape(table);
  for (size_t input = 2; input < 4 && op.has(input); ++input) {
    if (input == 3) shape.back() = ceil_div(shape.back(), per_byte);
    op.require_same_shape(shape, op.shape(input),
                          fmt::format("input '{}' has the shape {}, but needs the shape {}",
                                      op.value(input).name, list_text(op.shape(input)), list_text(shape)));
  }
}

void define_gather_blocks(const Definition& op) {
  const ElementType stored = op.graph[op.node.inputs[0]].type, type = gathered_type(op.node, stored);
  require(stored == DType::kUInt8 || stored.narrow() != nullptr, "it is not defined for {}", name_of(stored));
  check_quantized_type(op, stored, 8, 3);
  check_dequantized_type(op);
  const auto values_of = [&](const FieldPtr& field) {
    return field != nullptr && type != stored ? unpacked_rows(field, type) : field;
  };
  FieldPtr zero = values_of(op.optional_input(3));
  if (zero == nullptr && stored == DType::kUInt8)
    zero = uniform(op.node.name, {}, DType::kUInt8, constant(1 << (bits_of(type) - 1), DType::kUInt8));
  const FieldPtr table = values_of(op.input(0));
  const int64_t axis = op.node.integer("gather_axis"), end = axis + std::ssize(op.input(1)->shape);
  op.yield([=, scale = op.input(2), row = op.checked_rows(op.input(1), table->shape[axis]),
            blocks = Granularity{op.node.integer("quantize_axis"), op.node.integer("block_size")}](
               const Indices& i) {
    const Indices at = part_of(i, 0, axis) + Indices{row(part_of(i, axis, end))} + part_of(i, end);
    return dequantized_number(table->at(at), blocks.at(scale, at), blocks.at(zero, at));
  });
}

}  // namespace

OperatorRows quantization_operators() {
  return {
      {"QuantizeLinear", "axis block_size output_dtype precision saturate", infer_quantize, define_quantize,
       Takes::kNumbers},
      {"DequantizeLinear", "axis block_size output_dtype", infer_dequantize, define_dequantize},
      {"DynamicQuantizeLinear", "", infer_dynamic_quantize, define_dynamic_quantize},
      {"com.microsoft.GatherBlockQuantized", "bits=2|4|8 block_size gather_axis quantize_axis",
       infer_gather_blocks, define_gather_blocks},
  };
}

}  // namespace autotune::graph
