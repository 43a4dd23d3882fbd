#include "codegen/c_spelling.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "codegen/inline_ptx.h"
#include "ir/compute.h"
#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

// The functions that C lacks. {f} ends the names of C's own.
constexpr const char* kSigmoidBody = R"(
  const {type} decay = exp{f}(-fabs{f}(x));
  return (x < 0 ? decay : 1) / (1 + decay);
)";
// In the tail erfc magnifies the rounding of its argument, so what that lost is put back.
constexpr const char* kNormalCdfBody = R"(
  const {type} z = x * -{high};
  const {type} lost = fma{f}(x, -{high}, -z) - x * {low};
  return erfc{f}(z) / 2 * (z > 1 && z < 30 ? 1 - 2 * z * lost : 1);
)";
constexpr std::string_view kBitCastHelper = R"({0}{1} {2}({3} x) {{
  union {{ {3} from; {1} to; }} same = {{x}};
  return same.to;
}}
)";
// fmax makes a NaN the least. No product can be fused with the zero point, which is added as an integer.
constexpr std::string_view kQuantizeHelper = R"({0}{1} {2}(float x, int zero) {{
  return ({1})((int)fmin{3}(fmax{3}(rint{3}(x), (float)({4} - zero)), (float)({5} - zero)) + zero);
}}
)";
constexpr std::string_view kDotHelper = R"({0}int {1}(unsigned a, unsigned b, int c) {{
  return c + (unsigned)(({2})a * ({3})b + ({2})(a >> 8) * ({3})(b >> 8) +
                        ({2})(a >> 16) * ({3})(b >> 16) + ({2})(a >> 24) * ({3})(b >> 24));
}}
)";
// One step of Newton's, from the exact remainder. It leaves a quotient that is right as it is.
constexpr const char* kQuotientHelper = R"(float exact_quotient(float a, float b) {
  const float rough = a / b, better = fma(fma(-rough, b, a), 1 / b, rough);
  return fabs(better - rough) < 1 ? better : rough;
}
)";

}  // namespace

bool is_wide(const Expr& index) { return index->range.least < -(1 << 30) || index->range.most > (1 << 30); }

std::string CSpelling::stored_type(DType dtype) {
  types_.insert(dtype);
  if (dtype == DType::kInt64) return d_.wide_integer;
  return std::string(dtype == DType::kUInt64 ? d_.wide_unsigned : c_type_of(dtype));
}

std::string CSpelling::scalar_type(const Expr& expr) {
  if (expr->is_index()) return is_wide(expr) ? d_.wide_integer : "int";
  return expr->dtype() == DType::kBool ? "bool" : stored_type(expr->dtype());
}

std::string CSpelling::constant(const Expr& expr) {
  if (expr->is_index() || expr->dtype() == DType::kBool)
    return fmt::format(fmt::runtime(expr->integer < 0 ? "({})" : "{}"), expr->integer);
  if (is_integer(expr->dtype())) {
    // C has no literal for the least integer.
    const bool is_plain = expr->integer > -(1 << 30) && expr->integer < (1 << 30);
    return is_plain ? fmt::format("({})({})", scalar_type(expr), expr->integer)
                    : fmt::format("({}){:#x}UL", scalar_type(expr), static_cast<uint64_t>(expr->integer));
  }
  const bool is_single = expr->dtype() == DType::kFloat32;
  const double number = is_single ? static_cast<float>(expr->number) : expr->number;
  const std::string infinity =
      is_single ? d_.infinity : fmt::format("({}){}", scalar_type(expr), d_.infinity);
  if (std::isnan(number)) return fmt::format("({0} - {0})", infinity);
  std::string digits = infinity;
  if (std::isfinite(number)) {
    digits = is_single ? fmt::format("{}", static_cast<float>(std::abs(number)))
                       : fmt::format("{}", std::abs(number));
    if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
    if (is_single) digits += "f";
  }
  return std::signbit(number) ? "(-" + digits + ")" : digits;
}

// A signed integer may not overflow in C, and a narrow one becomes an int.
std::string CSpelling::wrapping(const Expr& expr, const std::vector<std::string>& args, const char* sign) {
  return fmt::format("({0})(({1}){2}{3}({1}){4})", scalar_type(expr),
                     size_of(expr->dtype()) == 8 ? d_.wide_unsigned : "unsigned", args[0], sign, args[1]);
}

std::string CSpelling::reinterpreted(const Expr& expr, const std::string& argument) {
  const Expr& source = expr->args[0];
  const std::string name = fmt::format("{}_as_{}", name_of(source->dtype()), name_of(expr->dtype()));
  helpers_.insert(fmt::format(kBitCastHelper, d_.helper, scalar_type(expr), name, scalar_type(source)));
  return fmt::format("{}({})", name, argument);
}

std::string CSpelling::quantized(DType dtype, const std::vector<std::string>& args) {
  const std::string name = fmt::format("quantize_to_{}", name_of(dtype));
  const Range range = Tensor{.dtype = dtype}.range();
  helpers_.insert(fmt::format(kQuantizeHelper, d_.helper, stored_type(dtype), name, d_.function_suffix,
                              range.least, range.most));
  return fmt::format("{}({})", name, joined(args, ", "));
}

std::string CSpelling::dot(const DotInstruction& row, const std::string& left, const std::string& right,
                           const std::string& sum) {
  if (row.isa == "cuda") return inline_ptx(std::string(row.intrinsic), {left, right, sum});
  expect(size_of(row.left) == 1 && !row.sums_in_16_bits, "a GPU's dot products are of bytes");
  const std::string name = fmt::format("dot_{}_{}", name_of(row.left), name_of(row.right));
  helpers_.insert(fmt::format(kDotHelper, d_.helper, name, stored_type(row.left), stored_type(row.right)));
  return fmt::format("{}({}, {}, {})", name, left, right, sum);
}

std::string CSpelling::exact_quotient(const std::string& dividend, const std::string& divisor) {
  if (d_.divides_exactly) return fmt::format("({} / {})", dividend, divisor);
  helpers_.emplace(kQuotientHelper);
  return fmt::format("exact_quotient({}, {})", dividend, divisor);
}

std::string CSpelling::function(Function which, DType dtype, const std::string& argument) {
  const char* suffix = dtype == DType::kFloat32 ? d_.function_suffix : "";
  if (which == Function::kDecay) return fmt::format("exp{0}(-fabs{0}({1}))", suffix, argument);
  if (which != Function::kSigmoid && which != Function::kNormalCdf)
    return fmt::format("{}{}({})", name_of(which), suffix, argument);
  const std::string type = stored_type(dtype);
  const Expr high = autotune::constant(std::numbers::sqrt2 / 2, dtype);
  const auto low = static_cast<double>(std::numbers::sqrt2_v<long double> / 2 - high->number);
  const std::string body =
      fmt::format(fmt::runtime(which == Function::kSigmoid ? kSigmoidBody : kNormalCdfBody),
                  fmt::arg("type", type), fmt::arg("f", suffix), fmt::arg("high", constant(high)),
                  fmt::arg("low", constant(autotune::constant(low, dtype))));
  helpers_.insert(fmt::format("{0}{1} {2}_{1}({1} x) {{{3}}}\n", d_.helper, type, name_of(which), body));
  return fmt::format("{}_{}({})", name_of(which), type, argument);
}

std::string CSpelling::operation(const Expr& expr, const std::vector<std::string>& args) {
  const auto infix = [&](const char* sign) { return "(" + joined(args, sign) + ")"; };
  const auto arithmetic = [&](const char* sign) {
    return is_float(expr->dtype()) ? infix(sign) : wrapping(expr, args, sign);
  };
  switch (expr->op) {
    case Op::kMin:
    case Op::kMax: {
      const Expr& second = expr->args[1];
      const bool may_be_nan =
          is_float(expr->dtype()) && (second->op != Op::kConstant || std::isnan(second->number));
      return fmt::format("({1} {2} {0}{3} ? {1} : {0})", args[0], args[1], expr->op == Op::kMin ? '<' : '>',
                         may_be_nan ? fmt::format(" || {0} != {0}", args[1]) : "");
    }
    case Op::kNonNegative: return "(" + args[0] + " >= 0)";
    case Op::kLess: return infix(" < ");
    case Op::kLessEqual: return infix(" <= ");
    case Op::kEqual: return infix(" == ");
    case Op::kNot: return "(!" + args[0] + ")";
    case Op::kSelect: return fmt::format("({} ? {} : {})", args[0], args[1], args[2]);
    case Op::kAdd: return arithmetic(" + ");
    case Op::kSub: return arithmetic(" - ");
    case Op::kMul: return arithmetic(" * ");
    case Op::kDiv: return infix(" / ");
    case Op::kPower:
    case Op::kRemainder:
      return (expr->op == Op::kPower ? "pow" : "fmod") +
             std::string(expr->dtype() == DType::kFloat32 ? d_.function_suffix : "") + infix(", ");
    case Op::kBitAnd: return arithmetic(" & ");
    case Op::kBitOr: return arithmetic(" | ");
    case Op::kBitXor: return arithmetic(" ^ ");
    case Op::kShiftLeft: return arithmetic(" << ");
    case Op::kShiftRight: return fmt::format("({}){}", scalar_type(expr), infix(" >> "));
    case Op::kBitCast: return reinterpreted(expr, args[0]);
    case Op::kQuantize: return quantized(expr->dtype(), args);
    case Op::kFunction: return function(static_cast<Function>(expr->integer), expr->dtype(), args[0]);
    case Op::kCast:
      if (const auto to = static_cast<DType>(expr->integer); is_short_float(to)) {
        types_.insert(to);
        return to == DType::kFloat16 ? "round_to_float16(" + args[0] + ")"
                                     : decoded(to, encoded(to, args[0]));
      }
      [[fallthrough]];
    case Op::kToIndex: return fmt::format("({})({})", scalar_type(expr), args[0]);
    default: bug("a GPU kernel cannot hold this operation");
  }
}

std::string CSpelling::decoded(DType dtype, const std::string& element) {
  types_.insert(dtype);
  if (dtype == DType::kBool) return "(" + element + " != 0)";
  return is_short_float(dtype) ? fmt::format("from_{}({})", name_of(dtype), element) : element;
}

std::string CSpelling::encoded(DType dtype, const std::string& value) {
  types_.insert(dtype);
  return is_short_float(dtype) ? fmt::format("to_{}({})", name_of(dtype), value) : value;
}

std::string CSpelling::inline_ptx(const std::string& name, const std::vector<std::string>& args) {
  const auto* found = std::ranges::find(kInlinePtx, name.substr(0, name.find('<')), &InlinePtx::name);
  expect(found != std::end(kInlinePtx), "a kernel uses only the instructions that there are");
  helpers_.emplace(found->source);
  return name + "(" + joined(args, ", ") + ")";
}

std::string CSpelling::preamble() const {
  std::string text = types_.contains(DType::kFloat64) ? d_.enable_float64 : "";
  for (const DType type : types_)
    text += is_short_float(type) ? d_.conversions[static_cast<int>(type) - 1] : "";
  for (const std::string& helper : helpers_) text += helper;
  return text;
}

}  // namespace autotune
