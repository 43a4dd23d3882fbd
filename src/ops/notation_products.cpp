#include "ops/notation_products.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "ir/contraction.h"
#include "ir/traverse.h"

namespace autotune {
namespace {

bool is_converted_integer(const Expr& term) {
  return term->op == Op::kCast && is_float(term->dtype()) && !term->args[0]->is_index() &&
         is_integer(term->args[0]->dtype());
}

// A product, taken apart into the terms that vary along the reduction and a factor that does not.
class Factors {
 public:
  explicit Factors(const Stage& stage) : reduce_(stage.reduce) { add(stage.body); }

  std::vector<Expr> varying;
  Expr steady = 1.0;
  Expr divisor = 1.0;

 private:
  bool varies(const Expr& part) const {
    return std::ranges::any_of(reduce_, [&](const Axis& axis) { return depends_on(part, axis.name); });
  }

  void add(const Expr& term) {
    if (varying.size() > 2) return;
    if (!varies(term)) {
      steady = steady * term;
    } else if (term->op == Op::kMul) {
      for (const Expr& factor : term->args) add(factor);
    } else if (term->op == Op::kDiv && !varies(term->args[1])) {
      divisor = divisor * term->args[1];
      add(term->args[0]);
    } else if (!is_converted_integer(term)) {
      varying.push_back(term);
    } else if (const Expr& whole = term->args[0]; whole->op == Op::kMul) {
      varying.insert(varying.end(), whole->args.begin(), whole->args.end());
    } else {
      varying.push_back(whole);
    }
  }

  const std::vector<Axis>& reduce_;
};

// A bound on the size of an integer factor.
double largest_size(const Compute& compute, const Expr& term) {
  switch (term->op) {
    case Op::kConstant: return std::abs(static_cast<double>(term->integer));
    case Op::kCast: return largest_size(compute, term->args[0]);
    case Op::kSub: return largest_size(compute, term->args[0]) + largest_size(compute, term->args[1]);
    case Op::kSelect:
      return std::max(largest_size(compute, term->args[1]), largest_size(compute, term->args[2]));
    case Op::kLoad: {
      const Range range = compute.tensors[term->tensor()].range();
      return static_cast<double>(std::max(-range.least, range.most));
    }
    default: return INT32_MAX;
  }
}

// Null if there is none. A sum that was written in floats may become one of integers, but must not wrap
// round.
Expr contraction_of(const Compute& compute, Stage stage, const Expr& left, const Expr& right) {
  const DType dtype = stage.dtype();
  if (is_integer(left->dtype()) && is_integer(right->dtype())) {
    stage.body = cast(left, DType::kInt32) * cast(right, DType::kInt32);
    const double largest = static_cast<double>(volume(stage.reduce).most()) * largest_size(compute, left) *
                           largest_size(compute, right);
    return integer_factors(stage) && (is_integer(dtype) || largest <= INT32_MAX) ? stage.body : Expr();
  }
  if (left->op != Op::kLoad || right->op != Op::kLoad) return {};
  // An integer beside a float is converted by its load.
  const auto as_float = [&](const Expr& element) {
    return load(element->tensor(), element->indices(), element->guard(), cast(element->fill(), dtype));
  };
  return as_float(left) * as_float(right);
}

}  // namespace

void hoist_steady_factor(const Compute& compute, Stage& stage) {
  if (stage.reduction != Reduction::kSum || stage.is_contraction()) return;
  const Factors factors(stage);
  if (factors.varying.size() != 2) return;
  const Expr product = contraction_of(compute, stage, factors.varying[0], factors.varying[1]);
  if (!product) return;
  const DType dtype = stage.dtype();
  stage.body = product;
  stage.tail = cast(reduced(stage.dtype()), dtype) * factors.steady / factors.divisor;
  // A sum of no terms is 0, even if each would have been divided by 0.
  stage.tail = select(less(0, volume(stage.reduce)), stage.tail, constant(0, dtype));
}

}  // namespace autotune
