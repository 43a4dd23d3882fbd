#include "ir/product_sides.h"

#include <algorithm>
#include <cmath>

#include "ir/traverse.h"

namespace autotune {
namespace {

double largest_magnitude(const Expr& integer) {
  const std::vector<Expr>& args = integer->args;
  const double of_type = std::exp2(8 * size_of(integer->dtype()));
  if (integer->type != DType::kInt32) return is_float(integer->dtype()) ? 0x1p64 : of_type;
  switch (integer->op) {
    case Op::kConstant: return std::abs(static_cast<double>(integer->integer));
    case Op::kCast: return std::min(of_type, largest_magnitude(args[0]));
    case Op::kSub: return largest_magnitude(args[0]) + largest_magnitude(args[1]);
    case Op::kSelect: return std::max(largest_magnitude(args[1]), largest_magnitude(args[2]));
    default: return of_type;
  }
}

}  // namespace

std::optional<std::array<Expr, 2>> product_sides(const Stage& stage) {
  const Expr& body = stage.body;
  if (stage.reduce.empty() || stage.reduction != Reduction::kSum || body->op != Op::kMul) return std::nullopt;
  const Expr& left = body->args[0];
  const Expr& right = body->args[1];
  if (is_float(body->dtype())) {
    const bool dequantizes = std::ranges::any_of(parts_of(body, Op::kLoad),
                                                 [](const Expr& load) { return is_integer(load->dtype()); });
    return stage.is_contraction() || dequantizes ? std::optional(std::array{left, right}) : std::nullopt;
  }
  const auto terms = static_cast<double>(volume(stage.reduce).most());
  if (body->type != DType::kInt32 || terms * largest_magnitude(left) * largest_magnitude(right) > 0x1p53)
    return std::nullopt;
  return std::array{cast(left, DType::kFloat64), cast(right, DType::kFloat64)};
}

}  // namespace autotune
