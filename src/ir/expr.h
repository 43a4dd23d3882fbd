// Immutable expressions, shared by Compute (what to calculate) and Program (how).
//
// They simplify as they are built. Integer sums are kept as one canonical affine form, and every
// integer knows its range, so a bounds check that cannot fail never comes to exist. A vector is any
// expression that mentions `lane`; scalars beside it are broadcast. Vectorising a loop is therefore
// just substituting `start + lane(16)` for its variable.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace autotune {

enum class Type : uint8_t { kIndex, kBool, kFloat };

enum class Op : uint8_t {
  kConstant,     // `integer` or `number`
  kVariable,     // `name`; a float variable is an accumulator, or the result of a reduction
  kLane,         // 0, 1, ... lanes - 1
  kAffine,       // integer + sum of integers[i] * args[i]
  kFloorDiv,     // args[0] by `integer`
  kFloorMod,     // args[0] by `integer`
  kMin,          // of indices or of floats
  kMax,          // of indices or of floats
  kNonNegative,  // the one comparison of indices
  kLess,         // the one comparison of floats
  kAll,          // conjunction
  kSelect,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kFunction,  // `integer` is the Function
  kToFloat,
  kTable,       // numbers[args[0]]
  kLoad,        // of tensor `integer`; args are the guard, the fill and the indices
  kShuffle,     // picks the lanes `integers`: i from args[0], kSecondVector + i from args[1]
  kHorizontal,  // `integer` is the Reduction
  kToIndex,     // of a float that lies within `integers`, the ends of its range
};

enum class Function : uint8_t { kAbs, kSqrt, kExp, kLog, kTanh, kErf };
enum class Reduction : uint8_t { kSum, kMax, kMin, kProduct };

using TensorId = int;

inline constexpr int64_t kSecondVector = 1024;

// Both ends included.
struct Range {
  int64_t least = 0;
  int64_t most = 0;
};

struct Node;

class Expr {
 public:
  Expr() = default;
  explicit Expr(std::shared_ptr<const Node> node) : node_(std::move(node)) {}
  Expr(int64_t index);
  Expr(int index) : Expr(int64_t{index}) {}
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
  Type type = Type::kIndex;
  int lanes = 1;
  int64_t integer = 0;
  double number = 0;
  std::string name;
  std::vector<Expr> args;
  std::vector<int64_t> integers;
  std::shared_ptr<const std::vector<double>> numbers;
  Range range;             // of an index
  uint64_t hash = 0;       // of the whole structure
  uint64_t variables = 0;  // a Bloom filter of the variables inside

  // The parts of a load.
  TensorId tensor() const { return static_cast<TensorId>(integer); }
  const Expr& guard() const { return args[0]; }
  const Expr& fill() const { return args[1]; }
  std::vector<Expr> indices() const { return {args.begin() + 2, args.end()}; }
  const Expr& offset() const { return args[2]; }  // once flattened to one index
};

// A variable is known by its name alone; the range is what may be assumed of it at this use.
Expr variable(std::string name, Range range);
Expr float_variable(std::string name, int lanes = 1);
Expr lane(int lanes);

// On two indices or two floats; an index beside a float is converted. Of two multiplied indices one
// is constant, and an index is divided (rounding down) only by a positive constant.
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, int64_t divisor);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);

Expr less(const Expr& a, const Expr& b);
Expr at_least(const Expr& index, const Expr& bound);
Expr equal(const Expr& index, const Expr& other);
Expr all_of(const std::vector<Expr>& conditions);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);

Expr call(Function function, const Expr& argument);
Expr to_float(const Expr& value);
// Rounded towards zero, and moved into the range; a NaN becomes its least.
Expr to_index(const Expr& value, Range range);
Expr table(std::shared_ptr<const std::vector<double>> numbers, const Expr& index);
// Yields `fill`, and touches no memory, where `guard` is false.
Expr load(TensorId tensor, const std::vector<Expr>& indices, const Expr& guard, const Expr& fill);
// The same load, where `condition` holds too.
Expr guarded(const Expr& old, const Expr& condition);
Expr shuffle(const Expr& first, const Expr& second, std::vector<int64_t> picks);
Expr horizontal(Reduction reduction, const Expr& vector);

double identity_of(Reduction reduction);
Expr combine(Reduction reduction, const Expr& a, const Expr& b);
double apply(Function function, double argument);

// The same operation on other arguments, simplified anew.
Expr with_args(const Expr& expr, const std::vector<Expr>& args);

std::optional<int64_t> constant_index(const Expr& expr);
bool is_number(const Expr& expr, double number);
bool is_true(const Expr& condition);
bool is_false(const Expr& condition);

}  // namespace autotune
