#include "onnx/narrow_types.h"

#include <cmath>
#include <limits>

#include "ir/block_product.h"
#include "onnx/folding.h"
#include "onnx/operators.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

using Specials = NarrowType::Specials;

// Of a float32.
constexpr int kSingleMantissaBits = 23;
constexpr int kSingleExponentBias = 127;
constexpr int64_t kSingleMantissa = (1 << kSingleMantissaBits) - 1;
constexpr int64_t kSingleExponent = 255 << kSingleMantissaBits;

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();
constexpr double kLeastPowerOfTwo = 0x1p-127;

Expr int32_of(int64_t integer) { return integer_constant(integer, DType::kInt32); }
Expr masked_by(const Expr& bits, int64_t mask) { return bitwise(Op::kBitAnd, bits, int32_of(mask)); }
Expr moved_up(const Expr& bits, int places) { return bitwise(Op::kShiftLeft, bits, int32_of(places)); }
Expr moved_down(const Expr& bits, int places) { return bitwise(Op::kShiftRight, bits, int32_of(places)); }
Expr bits_of_single(const Expr& x) { return bit_cast(x, DType::kInt32); }
Expr single_of_bits(const Expr& bits) { return bit_cast(bits, DType::kFloat32); }
Expr is_not_a_number(const Expr& x) { return logical_not(equal(x, x)); }
// The highest of the bits becomes the sign, even of a zero or a NaN.
Expr with_sign_of(const Expr& bits, const Expr& magnitude) {
  return single_of_bits(bitwise(Op::kBitOr, bits_of_single(magnitude), masked_by(bits, INT32_MIN)));
}

int64_t codes_of(const NarrowType& type) { return int64_t{1} << type.bits; }
int64_t sign_bit_of(const NarrowType& type) { return codes_of(type) / 2; }
double least_normal_of(const NarrowType& type) { return std::ldexp(1, 1 - type.exponent_bias); }
double least_subnormal_of(const NarrowType& type) {
  return std::ldexp(least_normal_of(type), -type.mantissa_bits);
}
int dropped_bits_of(const NarrowType& type) { return kSingleMantissaBits - type.mantissa_bits; }
// What a normal code lacks of the leading bits of its float32.
int64_t rebias_of(const NarrowType& type) {
  return int64_t{kSingleExponentBias - type.exponent_bias} << type.mantissa_bits;
}
int64_t infinite_code_of(const NarrowType& type) {
  return sign_bit_of(type) - (int64_t{1} << type.mantissa_bits);
}

// Of the lowest bits of an int32.
Expr integer_of_code(const Expr& code, const NarrowType& type) {
  const int unused = 32 - type.bits;
  return cast(is_unsigned(type.held_in) ? masked_by(code, codes_of(type) - 1)
                                        : moved_down(moved_up(code, unused), unused),
              type.held_in);
}

Expr float_of_code(const Expr& code, const NarrowType& type) {
  const int64_t sign_bit = sign_bit_of(type);
  if (type.specials == Specials::kPowersOfTwoOnly) {
    return select(equal(code, codes_of(type) - 1), kNotANumber,
                  max(single_of_bits(moved_up(code, kSingleMantissaBits)), kLeastPowerOfTwo));
  }
  const Expr rest = masked_by(code, sign_bit - 1);
  Expr magnitude =
      select(less(rest, 1 << type.mantissa_bits), cast(rest, DType::kFloat32) * least_subnormal_of(type),
             single_of_bits(moved_up(rest + rebias_of(type), dropped_bits_of(type))));
  if (type.specials == Specials::kIeee) {
    magnitude = select(less(rest, infinite_code_of(type)), magnitude,
                       select(equal(rest, infinite_code_of(type)), kInfinity, kNotANumber));
  }
  if (type.specials == Specials::kNanIsLargest)
    magnitude = select(equal(rest, sign_bit - 1), kNotANumber, magnitude);
  if (type.specials == Specials::kNanIsMinusZero)
    magnitude = select(equal(code, sign_bit), kNotANumber, magnitude);
  return with_sign_of(moved_up(code, 32 - type.bits), magnitude);
}

Expr code_of_value(const Expr& value, const NarrowType& type) {
  if (!is_float(type.held_in)) return masked_by(cast(value, DType::kInt32), codes_of(type) - 1);
  const Expr magnitude = call(Function::kAbs, value);
  Expr leading = moved_down(bits_of_single(magnitude), dropped_bits_of(type));
  if (type.specials == Specials::kPowersOfTwoOnly) return leading;
  const int64_t sign_bit = sign_bit_of(type);
  Expr rest =
      select(less(magnitude, least_normal_of(type)),
             cast(magnitude * (1 / least_subnormal_of(type)), DType::kInt32), leading - rebias_of(type));
  if (type.specials == Specials::kIeee) rest = min(rest, infinite_code_of(type));
  const int64_t nan = type.specials == Specials::kNanIsMinusZero ? sign_bit
                      : type.specials == Specials::kIeee         ? sign_bit - 2
                                                                 : sign_bit - 1;
  return bitwise(Op::kBitOr, select(is_not_a_number(value), int32_of(nan), rest),
                 masked_by(moved_down(bits_of_single(value), 32 - type.bits), sign_bit));
}

// ONNX leaves a float that is out of range undefined, and its reference gives 0.
Expr cast_to_narrow_integer(const Expr& value, const NarrowType& type) {
  if (!is_float(value->dtype())) return integer_of_code(cast(value, DType::kInt32), type);
  const Expr whole = cast(rounded(value), DType::kInt32), wrapped = integer_of_code(whole, type);
  return select(equal(cast(wrapped, DType::kInt32), whole), wrapped, constant(0, type.held_in));
}

Expr rounded_to_power_of_two(const Expr& x, const NarrowType& type, const Narrowing& narrowing) {
  const Expr magnitude = call(Function::kAbs, x);
  const Expr inside = min(max(magnitude, kLeastPowerOfTwo), type.largest);
  // The least power is subnormal, so its leading bit is among those of the mantissa.
  const Expr below =
      max(single_of_bits(masked_by(bits_of_single(inside), ~kSingleMantissa)), kLeastPowerOfTwo);
  const Expr goes_up = narrowing.round_mode == "up"        ? less(below, inside)
                       : narrowing.round_mode == "nearest" ? at_least(inside, below * 1.5)
                                                           : Expr::boolean(false);
  return select(equal(inside, narrowing.saturate ? inside : magnitude), select(goes_up, below * 2.0, below),
                kNotANumber);
}

Expr rounded_to_narrow_float(const Expr& x, const NarrowType& type, bool saturate) {
  const Expr magnitude = min(call(Function::kAbs, x), 2 * type.largest);
  // A sum with a number whose last place is the type's own rounds as the type does.
  const Expr binade =
      single_of_bits(masked_by(bits_of_single(max(magnitude, least_normal_of(type))), kSingleExponent));
  const Expr shifter = binade * std::ldexp(1, dropped_bits_of(type));
  const Expr nearest = (magnitude + shifter) - shifter;
  const double overflow = saturate || type.specials == Specials::kNone ? type.largest
                          : type.specials == Specials::kIeee           ? kInfinity
                                                                       : kNotANumber;
  const Expr result =
      with_sign_of(bits_of_single(x), select(at_least(type.largest, nearest), nearest, overflow));
  if (type.specials == Specials::kNone) return select(is_not_a_number(x), -0.0, result);
  return select(is_not_a_number(x), with_sign_of(bits_of_single(x), kNotANumber),
                type.specials == Specials::kNanIsMinusZero ? select(equal(nearest, 0), 0.0, result) : result);
}

// The elements of the field that `make` derives from these.
Elements worked_out(const Elements& source, const std::function<FieldPtr(const FieldPtr&)>& make) {
  Compute compute;
  const TensorId input = compute.add({"", {source.size()}, Role::kInput, source.dtype()});
  const auto at = [input, fill = structural_zero(source.dtype())](const Indices& i) {
    return load(input, i, Expr::boolean(true), fill);
  };
  const FieldPtr result = make(std::make_shared<Field>(Field{{source.size()}, at, "", source.dtype()}));
  if (source.size() == 0) return {result->dtype, std::string()};
  const std::vector<Axis> axes = axes_for(result->shape);
  compute.stages.push_back({.output = compute.add({"", result->shape, Role::kOutput, result->dtype}),
                            .spatial = axes,
                            .indices = indices_of(axes),
                            .body = result->any_element()});
  return fold(compute, {source}, 1);
}

}  // namespace

Expr cast_to(const Expr& value, ElementType type, const Narrowing& narrowing) {
  const NarrowType* narrow = type.narrow();
  if (narrow == nullptr) return cast(value, type.dtype());
  if (!is_float(narrow->held_in)) return cast_to_narrow_integer(value, *narrow);
  const Expr x = cast(value, DType::kFloat32);
  return narrow->specials == Specials::kPowersOfTwoOnly
             ? rounded_to_power_of_two(x, *narrow, narrowing)
             : rounded_to_narrow_float(x, *narrow, narrowing.saturate);
}

Shape packed_shape(const Shape& shape, ElementType type) {
  return bits_of(type) >= 8 ? shape : Shape{ceil_div(product_of(shape), 8 / bits_of(type))};
}

FieldPtr unpacked_rows(const FieldPtr& bytes, ElementType type) {
  const int per_byte = 8 / bits_of(type);
  Shape shape = bytes->shape;
  shape.back() *= per_byte;
  FieldPtr values = derive({bytes}, shape, [bytes, per_byte, &narrow = *type.narrow()](Indices i) {
    const Expr position = i.back() % per_byte;
    i.back() = i.back() / per_byte;
    const Expr code = bit_field(bytes->at(i), position, narrow.bits);
    return is_float(narrow.held_in) ? float_of_code(code, narrow) : integer_of_code(code, narrow);
  });
  values->dtype = type.dtype();
  return values;
}

FieldPtr unpacked(const FieldPtr& bytes, const Shape& shape, ElementType type) {
  const FieldPtr row = unpacked_rows(reshaped(bytes, {bytes->elements()}), type);
  return derive({row}, shape,
                [row, axes = axes_for(shape)](const Indices& i) { return row->at({linearize(i, axes)}); });
}

FieldPtr packed(const FieldPtr& values, ElementType type) {
  const FieldPtr flat = reshaped(values, {values->elements()});
  const Shape shape = packed_shape(values->shape, type);
  const FieldPtr bytes =
      derive({flat}, {product_of(shape)}, [flat, &narrow = *type.narrow()](const Indices& i) {
        const int per_byte = 8 / narrow.bits;
        Expr byte = int32_of(0);
        for (int part = 0; part < per_byte; ++part) {
          const Expr value = at_or(*flat, {i[0] * per_byte + part}, constant(0, flat->dtype));
          byte = bitwise(Op::kBitOr, byte, moved_up(code_of_value(value, narrow), part * narrow.bits));
        }
        return cast(byte, DType::kUInt8);
      });
  bytes->dtype = DType::kUInt8;
  return reshaped(bytes, shape);
}

Literal unpacked(const Elements& bytes, const Shape& shape, ElementType type) {
  return {shape, worked_out(bytes, [&](const FieldPtr& field) {
            return unpacked(field, {product_of(shape)}, type);
          })};
}

Elements packed(const Literal& values, ElementType type) {
  const Elements nearest = worked_out(values.elements(), [&](const FieldPtr& field) {
    FieldPtr result =
        derive({field}, field->shape, [=](const Indices& i) { return cast_to(field->at(i), type); });
    result->dtype = type.dtype();
    return result;
  });
  for (int64_t i = 0; !is_float(type.dtype()) && i < values.size(); ++i)
    require(nearest.number(i) == values.real(i), "element {} is {}, which is no {}", i, values.real(i),
            name_of(type));
  return worked_out(nearest, [&](const FieldPtr& field) { return packed(field, type); });
}

std::optional<ElementType> misplaced_narrow_type(const Graph& graph, const Operation& node) {
  if (node.domain == "autotune" || is_among(node.qualified_op(), {"Cast",
                                                                  "QuantizeLinear",
                                                                  "DequantizeLinear",
                                                                  "com.microsoft.GatherBlockQuantized",
                                                                  "IsNaN",
                                                                  "IsInf",
                                                                  "Identity",
                                                                  "Reshape",
                                                                  "Flatten",
                                                                  "Squeeze",
                                                                  "Unsqueeze",
                                                                  "Transpose",
                                                                  "Expand",
                                                                  "Tile",
                                                                  "Slice",
                                                                  "Split",
                                                                  "Concat",
                                                                  "Pad",
                                                                  "Gather",
                                                                  "GatherElements",
                                                                  "GatherND",
                                                                  "TensorScatter"}))
    return std::nullopt;
  for (const ValueId id : node.inputs + node.outputs) {
    if (id != kAbsent && graph[id].type.narrow() != nullptr) return graph[id].type;
  }
  return std::nullopt;
}

}  // namespace autotune::graph
