// Operators on the bits of elements.

#include <bit>

#include "onnx/pointwise.h"

namespace autotune::graph {
namespace {

template <Op kOp>
Expr on_bits(const Expr& a, const Expr& b) {
  return bitwise(kOp, a, b);
}

// By any amount. One that is negative, or the type's width or more, leaves only what comes in.
Expr shifted_by(Op direction, const Expr& x, const Expr& amount) {
  const int last = 8 * size_of(x->dtype()) - 1;
  const Expr within = bitwise(Op::kBitAnd, amount, last);
  const bool keeps_sign = direction == Op::kShiftRight && !is_unsigned(x->dtype());
  return select(equal(within, amount), bitwise(direction, x, within),
                keeps_sign ? bitwise(direction, x, last) : Expr(0));
}

void infer_bit_shift(Inference& op) {
  require(op.node.has("direction"), "it has no attribute 'direction'");
  infer_fixed(2)(op);
}

Expr bit_shift(const Operands& x, const Operation& node) {
  return shifted_by(node.text("direction") == "LEFT" ? Op::kShiftLeft : Op::kShiftRight, x[0], x[1]);
}

// BitCast. A 16-bit float is held in a float32, so its bits are worked out from that one's.

constexpr int kFloat16Gap = 112 << 23;  // between the two types' biases, in a float32's exponent
constexpr int kFloat16Shift = 13;
constexpr int kFloat16Infinity = 0x7c00;

Expr bits_of_short_float(const Expr& x, DType dtype) {
  const Expr upper = bitwise(Op::kShiftRight, bit_cast(x, DType::kInt32), 16);
  if (dtype == DType::kBFloat16) return cast(upper, DType::kUInt16);
  const Expr size = call(Function::kAbs, x);
  const Expr normal = bitwise(Op::kShiftRight, bit_cast(size, DType::kInt32) - kFloat16Gap, kFloat16Shift);
  const Expr rest =
      select(less(size, 0x1p-14), cast(size * 0x1p24, DType::kInt32), min(normal, kFloat16Infinity));
  return cast(bitwise(Op::kBitAnd, upper, 0x8000) + rest, DType::kUInt16);
}

Expr short_float_of_bits(const Expr& bits, DType dtype) {
  const Expr wide = cast(cast(bits, DType::kUInt16), DType::kInt32);
  if (dtype == DType::kBFloat16) return bit_cast(bitwise(Op::kShiftLeft, wide, 16), DType::kFloat32);
  const Expr rest = bitwise(Op::kBitAnd, wide, 0x7fff);
  const Expr normal = bitwise(Op::kShiftLeft, rest, kFloat16Shift) + kFloat16Gap;
  const Expr size =
      select(less(rest, 0x400), cast(rest, DType::kFloat32) * 0x1p-24,
             bit_cast(select(less(rest, kFloat16Infinity), normal, normal + kFloat16Gap), DType::kFloat32));
  return select(equal(rest, wide), size, -size);
}

void infer_bit_cast(Inference& op) {
  const ElementType to = ElementType::numbered(op.node.integer("to"));
  require(!to.is_readable() || !op.type(0).is_readable() || bits_of(to) == bits_of(op.type(0)),
          "{} and {} differ in width", name_of(op.type(0)), name_of(to));
  infer_fixed(1, to)(op);
}

void define_bit_cast(const Definition& op) {
  const Value& source = op.graph[op.node.input(0)];
  const DType from = op.input(0)->dtype, to = op.dtype();
  if (source.data && to != DType::kBool)
    return op.yield(op.store.table(op.node.name, op.shape(), {to, op.data(0)->elements().bytes()}));
  const FieldPtr result = derive(op.inputs, op.shape(), [x = op.input(0), from, to](const Indices& i) {
    const Expr bits = is_short_float(from) ? bits_of_short_float(x->at(i), from) : x->at(i);
    return is_short_float(to) ? short_float_of_bits(bits, to) : bit_cast(bits, to);
  });
  // Widening a NaN may change its bits. Kernels widen the 16-bit floats, and folding widens float32 too.
  for (const auto& [field, dtype] : {std::pair(op.input(0), from), std::pair(result, to)}) {
    if (!is_short_float(dtype) && (dtype != DType::kFloat32 || !source.constant)) continue;
    op.forbid(
        field, [](const Expr& x) { return logical_not(equal(x, x)); },
        fmt::format("it meets a NaN of {}, whose bits cannot be kept", name_of(dtype)));
  }
  op.yield_moved([result](const Indices& i) { return result->at(i); });
}

// Pack and Unpack. Codes are the digits of groups, and the groups' bits lie end to end in words.

struct CodeGroups {
  int64_t radix = 0;
  Ints weights;  // of each digit
  int64_t bits = 0;

  explicit CodeGroups(const Operation& node) {
    require(node.has("bits") != node.has("radix") && node.has("radix") == node.has("group_size"),
            "it needs either 'bits', or both 'radix' and 'group_size'");
    const int64_t code_bits = node.integer("bits", 1), size = node.integer("group_size", 1);
    require(code_bits >= 1 && code_bits <= 8, "'bits' is {}, but must be from 1 to 8", code_bits);
    radix = node.integer("radix", int64_t{1} << code_bits);
    require(radix >= 2 && radix <= 256, "'radix' is {}, but must be from 2 to 256", radix);
    require(size >= 1, "'group_size' is {}, but must be positive", size);
    int64_t values = 1;
    for (; digits() < size; values *= radix) {
      require(values <= INT64_MAX / radix, "a group of {} codes takes more than 63 bits", size);
      weights.push_back(values);
    }
    bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(values - 1)));
  }

  int64_t digits() const { return std::ssize(weights); }
  Dim words_for(const Dim& codes, ElementType word) const {
    require(word == DType::kUInt8 || word == DType::kUInt32, "its words are of {}, not uint8 or uint32",
            name_of(word));
    return ceil_div(ceil_div(codes, digits()) * bits, bits_of(word));
  }
  FieldPtr weight_table(const Definition& op) const {
    return op.store.table(op.node.name, {digits()},
                          Literal::of_ints(weights, {digits()}, DType::kUInt64).elements());
  }
};

// The same stream of bits along the node's axis, cut into `count` pieces of another width. All are uint64s.
FieldPtr recut_bits(const Definition& op, const FieldPtr& pieces, int64_t old_bits, int64_t new_bits,
                    const Dim& count) {
  const size_t axis = op.axis();
  Shape shape = pieces->shape;
  shape[axis] = count;
  require(count.most() <= (int64_t{1} << 48), "it has too many elements");
  const Expr mask = integer_constant(static_cast<int64_t>((uint64_t{1} << new_bits) - 1), DType::kUInt64);
  const auto overlap = [&](Indices i, const Indices& step) {
    const Expr first_bit = i[axis] * new_bits;
    const Expr ahead = cast(step[0] * old_bits - first_bit % old_bits, DType::kUInt64);
    i[axis] = first_bit / old_bits + step[0];
    const Expr piece = at_or(*pieces, i, integer_constant(0, DType::kUInt64));
    const Expr moved = bitwise(Op::kBitOr, shifted_by(Op::kShiftLeft, piece, ahead),
                               shifted_by(Op::kShiftRight, piece, 0 - ahead));
    return bitwise(Op::kBitAnd, moved, mask);
  };
  return op.store.reduce(op.node.name, shape, {ceil_div(new_bits - 1, old_bits) + 1}, Reduction::kSum,
                         overlap);
}

void infer_pack(Inference& op) {
  Dims shape = op.shape(0, 1);
  const int64_t axis = op.settle_axis(-1, op.rank(0));
  const ElementType word = op.type_named("output_type", DType::kUInt8);
  shape[axis] = CodeGroups(op.node).words_for(shape[axis], word);
  op.yield(shape, word);
}

void define_pack(const Definition& op) {
  require(op.input(0)->dtype == DType::kUInt8, "its codes are of {}, not uint8", name_of(op.input(0)->dtype));
  const CodeGroups groups(op.node);
  const size_t axis = op.axis();
  const FieldPtr codes = converted(op.input(0), DType::kUInt64), weights = groups.weight_table(op);
  Shape shape = codes->shape;
  shape[axis] = ceil_div(shape[axis], groups.digits());
  const FieldPtr sums = op.store.reduce(
      op.node.name, shape, {groups.digits()}, Reduction::kSum, [&](Indices i, const Indices& digit) {
        i[axis] = i[axis] * groups.digits() + digit[0];
        return at_or(*codes, i, integer_constant(0, DType::kUInt64)) * weights->at(digit);
      });
  op.yield(recut_bits(op, sums, groups.bits, 8 * size_of(op.dtype()), op.shape()[axis]));
}

void infer_unpack(Inference& op) {
  Dims shape = op.shape(0, 1);
  const int64_t axis = op.settle_axis(-1, op.rank(0));
  const Dim count = op.dim(1);
  require(count.most() >= 0, "its count is {}", count);
  const Dim words = CodeGroups(op.node).words_for(count, op.type(0));
  op.require_equal(words, shape[axis],
                   fmt::format("{} codes take {} words, but it has {}", count, words, shape[axis]));
  shape[axis] = count;
  op.keep_inputs(1);
  op.yield(shape, DType::kUInt8);
}

void define_unpack(const Definition& op) {
  const CodeGroups groups(op.node);
  const size_t axis = op.axis();
  const FieldPtr sums =
      recut_bits(op, converted(op.input(0), DType::kUInt64), 8 * size_of(op.input(0)->dtype), groups.bits,
                 ceil_div(op.shape()[axis], groups.digits()));
  op.yield([sums, weights = groups.weight_table(op), groups, axis](Indices i) {
    const Expr weight = weights->at({i[axis] % groups.digits()});
    i[axis] = i[axis] / groups.digits();
    const Expr from_here = sums->at(i) / weight;
    return from_here - from_here / groups.radix * groups.radix;
  });
}

}  // namespace

OperatorRows bitwise_operators() {
  using enum Takes;
  return {
      binary("BitwiseAnd", kIntegers, on_bits<Op::kBitAnd>),
      binary("BitwiseOr", kIntegers, on_bits<Op::kBitOr>),
      binary("BitwiseXor", kIntegers, on_bits<Op::kBitXor>),
      unary("BitwiseNot", kIntegers, [](const Expr& x) { return bitwise(Op::kBitXor, x, -1); }),
      {"BitShift", "direction=LEFT|RIGHT", infer_bit_shift, pointwise(bit_shift), kIntegers},
      {"BitCast", "to", infer_bit_cast, define_bit_cast},
      {"Pack", "axis bits group_size output_type radix", infer_pack, define_pack},
      {"Unpack", "axis bits group_size radix", infer_unpack, define_unpack},
  };
}

}  // namespace autotune::graph
