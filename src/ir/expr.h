// Immutable expressions, shared by Compute (what to calculate) and Program (how).
//
// An expression is an index or a value. Indices simplify as they are built: a sum is kept in one canonical
// affine form, and every index knows its range, so a bounds check that cannot fail never comes to exist.
// Where sizes vary (dim.h), the terms of a sum may be products, and a range may end at a formula.
//
// A value is a bool, an integer that wraps round, or an IEEE float32 or float64. A float16 or bfloat16 is
// held in a float32. Building a value never changes it, NaN, infinity and the sign of zero included; a back
// end may fuse a product with a sum.
//
// A vector is any expression that mentions `lane`; scalars beside it are broadcast. Vectorising a loop is
// therefore just substituting `start + lane(16)` for its variable.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/function.h"
#include "support/dtype.h"

namespace autotune {

// An index, unless it is made from the type of a value.
struct Type {
  DType dtype = DType::kInt64;
  bool is_index = true;

  Type() = default;
  Type(DType of_value) : dtype(arithmetic_type(of_value)), is_index(false) {}
  bool operator==(const Type&) const = default;
};

// Hashes include these numbers and order the terms of a sum, so new ones go at the end.
enum class Op : uint8_t {
  kConstant,     // `integer`, or `number` for a float
  kVariable,     // `name`; one that is no index is an accumulator, or the result of a reduction
  kLane,         // 0, 1, ... lanes - 1
  kAffine,       // integer + sum of integers[i] * args[i]
  kFloorDiv,     // args[0] by `integer`
  kFloorMod,     // args[0] by `integer`
  kMin,          // of indices or of values
  kMax,          // of indices or of values
  kNonNegative,  // the one comparison of indices
  kLess,         // of values
  kAll,          // conjunction
  kSelect,
  kAdd,
  kSub,
  kMul,
  kDiv,         // of integers, never by 0 or -1
  kFunction,    // `integer` is the Function
  kCast,        // `integer` is the DType; of a float to an integer, meaningless out of range
  kTable,       // numbers[args[0]]
  kLoad,        // of tensor `integer`; args are the guard, the fill and the indices
  kShuffle,     // picks the lanes `integers`: i from args[0], kSecondVector + i from args[1]
  kHorizontal,  // `integer` is the Reduction
  kToIndex,     // of an int64 that lies within `integers`, the ends of its range
  kLessEqual,
  kEqual,
  kNot,
  kPower,
  kRemainder,
  kBitAnd,
  kBitOr,
  kBitXor,
  kShiftLeft,
  kShiftRight,
  kBitCast,   // `integer` is the DType
  kSize,      // `name`; an index that each call gives
  kProduct,   // of indices, none of which is a constant, a sum or a product
  kQuotient,  // args[0] by args[1], an index that is not constant and counts as 1 where it is less
  kModulo,    // likewise
  kDot,       // `integer` is its row in dot.h
  kQuantize,  // of args[0], with the zero point args[1]; `integer` is the Magnitude
};

enum class Reduction : uint8_t { kSum, kMax, kMin, kProduct };

// What is known of a value that is quantised.
enum class Magnitude : uint8_t { kAny, kWithinInt32 };

using TensorId = int;

inline constexpr int64_t kSecondVector = 1024;

// Both ends included.
struct Range {
  int64_t least = 0;
  int64_t most = 0;

  bool operator==(const Range&) const = default;
};

struct Node;

class Expr {
 public:
  Expr() = default;
  explicit Expr(std::shared_ptr<const Node> node) : node_(std::move(node)) {}
  Expr(int64_t index);
  Expr(int index) : Expr(int64_t{index}) {}
  // A float32, which keeps all its digits in case it meets a float64.
  Expr(double number);
  static Expr boolean(bool value);

  explicit operator bool() const { return node_ != nullptr; }
  const Node* operator->() const { return node_.get(); }
  const Node& operator*() const { return *node_; }

  // Structural, by a 64-bit hash.
  bool operator==(const Expr& other) const;

 private:
  std::shared_ptr<const Node> node_;
};

struct Node {
  Op op = Op::kConstant;
  Type type;
  int lanes = 1;
  int64_t integer = 0;
  double number = 0;
  std::string name;
  std::vector<Expr> args;
  std::vector<int64_t> integers;
  std::shared_ptr<const std::vector<double>> numbers;
  Range range;             // of an index
  Expr last;               // of a variable whose range ends at a formula
  bool is_open = false;    // it mentions a size, or such a variable
  uint64_t hash = 0;       // of the whole structure
  uint64_t variables = 0;  // a Bloom filter of the variables inside

  bool is_index() const { return type.is_index; }
  DType dtype() const { return type.dtype; }

  // The parts of a load.
  TensorId tensor() const { return static_cast<TensorId>(integer); }
  const Expr& guard() const { return args[0]; }
  const Expr& fill() const { return args[1]; }
  std::vector<Expr> indices() const { return {args.begin() + 2, args.end()}; }
  const Expr& offset() const { return args[2]; }  // once flattened to one index
};

// Converted as by `cast`.
Expr constant(double number, DType dtype);
Expr integer_constant(int64_t integer, DType dtype);
// The constant that this element of a tensor holds.
Expr constant_at(DType dtype, const std::byte* element);
// A term that is not there, such as a tap on padding. A product with it vanishes and a sum leaves it out,
// which an ordinary zero may not do: 0 * infinity is NaN. Anywhere else it is 0.
Expr structural_zero(DType dtype = DType::kFloat32);

// A variable is known by its name alone; the range is what may be assumed of it at this use.
Expr variable(std::string name, Range range);
Expr value_variable(std::string name, DType dtype, int lanes = 1);
Expr lane(int lanes);

// On two indices, or two values of one type. An index or a float32 constant beside a value takes its type.
// An index is divided (rounding down) only by a positive one. An integer value is divided towards zero, and
// by zero gives 0.
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& index, const Expr& divisor);
// A NaN on either side is the result. Of two that are equal, it is `a`.
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
// Of floats, as in C.
Expr pow(const Expr& base, const Expr& exponent);
Expr fmod(const Expr& a, const Expr& b);
// Of two integers of one type. The operation is one of kBitAnd to kShiftRight. A shift is by less than the
// type's width, and to the right it keeps a sign.
Expr bitwise(Op op, const Expr& a, const Expr& b);
// The same bits as another type of that size.
Expr bit_cast(const Expr& value, DType dtype);

// False if either is a NaN.
Expr less(const Expr& a, const Expr& b);
Expr at_least(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);
Expr logical_not(const Expr& condition);
Expr all_of(const std::vector<Expr>& conditions);
Expr any_of(const std::vector<Expr>& conditions);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);

Expr call(Function function, const Expr& argument);
// To a float: the nearest, and to a 16-bit one by way of float32. To an integer: towards zero, with NaN as 0
// and no further than int32 reaches (int64, for uint32 and wider), then wrapped round. To a bool: whether it
// is not 0.
Expr cast(const Expr& value, DType dtype);
// To the nearest whole number, ties to even.
Expr rounded(const Expr& x);
// A float32, rounded so, plus an int32 within the type's range, and saturated to that type: an integer of 8
// or 16 bits. A NaN becomes its least.
Expr quantize(const Expr& x, const Expr& zero_point, DType dtype, Magnitude magnitude = Magnitude::kAny);
// Rounded towards zero, and moved into the range so that no access can stray; a NaN becomes its least.
// Whoever takes an index from data reports one that is out of range.
Expr to_index(const Expr& value, Range range);
// Of float32s. Its zeros are structural.
Expr table(std::shared_ptr<const std::vector<double>> numbers, const Expr& index);
// Yields `fill`, a constant, and touches no memory, where `guard` is false. It has the type of `fill`, and an
// element of another type is cast to that, as a stored value is to its tensor's. But a load of a word
// from narrower elements is wide: it takes those from its last index on, all under the one guard.
Expr load(TensorId tensor, const std::vector<Expr>& indices, const Expr& guard, const Expr& fill);
// The same load, where `condition` holds too.
Expr guarded(const Expr& old, const Expr& condition);
// The same load, as loads of its tensor's own type and arithmetic.
Expr with_cast_apart(const Expr& old, DType of_tensor);
Expr shuffle(const Expr& first, const Expr& second, std::vector<int64_t> picks);
Expr horizontal(Reduction reduction, const Expr& vector);

// That of a sum is a structural zero.
Expr identity_of(Reduction reduction, DType dtype);
Op operation_of(Reduction reduction);
Expr combine(Reduction reduction, const Expr& a, const Expr& b);

// The same operation on other arguments, simplified anew.
Expr with_args(const Expr& expr, const std::vector<Expr>& args);

std::optional<int64_t> constant_index(const Expr& expr);
// Whether it is a constant value of that size. The two zeros are not told apart.
bool is_number(const Expr& expr, double number);
bool is_structural_zero(const Expr& expr);
bool is_true(const Expr& condition);
bool is_false(const Expr& condition);

}  // namespace autotune
