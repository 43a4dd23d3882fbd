// Random formulas in which no back end has any freedom, and elements that reach the edges of their types.
#pragma once

#include <cmath>
#include <cstring>

#include "ir/elements.h"
#include "ir/expr.h"
#include "support/seeded.h"

namespace autotune {

inline DType random_dtype(Random& random) {
  return static_cast<DType>(random.below(static_cast<uint64_t>(DType::kBool) + 1));
}

inline Elements random_elements(Random& random, DType dtype, int64_t count) {
  constexpr double kEdgeValues[] = {0.0,   -0.0,   1,       -1,     2,       0.5,  -2.5,     1e-40,     255,
                                    65520, 0x1p31, -0x1p31, 0x1p63, -0x1p63, 1e30, INFINITY, -INFINITY, NAN};
  std::string bytes(count * size_of(dtype), '\0');
  for (int64_t i = 0; i < count; ++i) {
    auto* element = reinterpret_cast<std::byte*>(&bytes[i * size_of(dtype)]);
    if (random.chance(0.5)) {
      encode_one(dtype, kEdgeValues[random.below(std::size(kEdgeValues))], element);
    } else if (is_float(dtype)) {
      encode_one(dtype, (random.uniform() - 0.5) * 600, element);
    } else {
      encode_integer(dtype, static_cast<int64_t>(random.next()) >> random.below(64), element);
    }
  }
  return {dtype, std::move(bytes)};
}

inline Expr random_bitwise(Random& random, const Expr& a, const Expr& b) {
  constexpr Op kOps[] = {Op::kBitAnd, Op::kBitOr, Op::kBitXor, Op::kShiftLeft, Op::kShiftRight};
  const Op op = kOps[random.below(std::size(kOps))];
  return bitwise(op, a, op < Op::kShiftLeft ? b : bitwise(Op::kBitAnd, b, 8 * size_of(a->dtype()) - 1));
}

// Away from zero. The bits of a NaN are a back end's own affair.
inline Expr next_float(const Expr& x) {
  const Expr bits = bit_cast(x, x->dtype() == DType::kFloat32 ? DType::kInt32 : DType::kUInt64);
  return select(equal(x, x), bit_cast(bits + 1, x->dtype()), x);
}

inline Expr random_formula(Random& random, const std::vector<Expr>& leaves, int depth) {
  if (depth == 0) {
    if (random.chance(0.8)) return leaves[random.below(leaves.size())];
    const Elements literal = random_elements(random, random_dtype(random), 1);
    return constant_at(literal.dtype(), literal.data());
  }
  const Expr a = random_formula(random, leaves, depth - 1);
  const Expr other = random_formula(random, leaves, static_cast<int>(random.below(depth)));
  const Expr b = cast(other, a->dtype());
  const uint64_t choice = random.below(a->dtype() == DType::kBool ? 7 : 16);
  switch (choice) {
    case 0: return cast(a, random_dtype(random));
    case 1: return min(a, b);
    case 2: return max(a, b);
    case 3: return cast(less(a, b), a->dtype());
    case 4: return select(at_least(a, b), a, b);
    case 5: return equal(a, b);
    case 6: return select(cast(other, DType::kBool), b, a);
    case 7: return a + b;
    case 8: return a - b;
    // A product of floats may be fused with a sum, unless it is rounded on the way.
    case 9: return is_float(a->dtype()) ? cast(cast(a * b, DType::kBFloat16), a->dtype()) : a * b;
    case 10: return a / b;
    case 11: return -a;
    case 12: return call(Function::kAbs, a);
    case 13: return is_float(a->dtype()) ? fmod(a, b) : random_bitwise(random, a, b);
    case 14: return is_float(a->dtype()) ? next_float(a) : random_bitwise(random, a, b);
    default: return is_float(a->dtype()) ? call(Function::kFloor, a) : a * a;
  }
}

// Any two NaNs count as the same.
inline bool is_same(const Elements& a, int64_t i, const Elements& b, int64_t j) {
  return std::memcmp(a.element(i), b.element(j), size_of(a.dtype())) == 0 ||
         (std::isnan(a.number(i)) && std::isnan(b.number(j)));
}

// -1 if there is none.
inline int64_t first_difference(const Elements& a, const Elements& b) {
  for (int64_t i = 0; i < a.size(); ++i) {
    if (!is_same(a, i, b, i)) return i;
  }
  return -1;
}

}  // namespace autotune
