#include "codegen/c_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "ir/dot.h"
#include "ir/traverse.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace autotune {
namespace {

// A longer text gets a name, which keeps lines readable and a shared part from being spelled twice.
constexpr size_t kLongestInline = 60;

double magnitude_of(const Expr& index) {
  return std::max(-real(index->range.least), real(index->range.most));
}

// Its own range may be narrower than those of its partial results, where terms or factors are related.
bool may_pass_int(const Expr& sum_or_product) {
  const Node& node = *sum_or_product;
  double bound = node.op == Op::kProduct ? 1 : 0;
  for (size_t i = 0; i < node.args.size(); ++i) {
    const double size = magnitude_of(node.args[i]);
    bound = node.op == Op::kProduct ? bound * size : bound + size * real(std::abs(node.integers[i]));
  }
  return is_wide(sum_or_product) || bound > std::numeric_limits<int32_t>::max();
}

}  // namespace

std::string CValues::float_type(int lanes) { return lanes == 1 ? "float" : fmt::format("float{}", lanes); }

std::string CValues::lane_suffix(int index, int lanes) {
  return lanes <= 4 ? fmt::format(".{}", "xyzw"[index]) : fmt::format(".s{:x}", index);
}

std::string CValues::text() const {
  std::string text;
  for (const std::string& declaration : accumulators_) text += "  " + declaration + ";\n";
  return text + body_;
}

void CValues::line(const std::string& text) { body_.append(2 * depth_, ' ').append(text).append("\n"); }

void CValues::nested(const std::string& head, const std::function<void()>& emit_body) {
  line(head + " {");
  ++depth_;
  memo_.open_scope();
  emit_body();
  memo_.close_scope();
  --depth_;
  line("}");
}

// Names come from users too, so none is trusted to be an identifier, or not to be a keyword.
std::string CValues::identifier(const std::string& name) {
  const auto [known, fresh] = identifiers_.try_emplace(name);
  if (!fresh) return known->second;
  for (const char c : name) {
    if (std::isalpha(static_cast<unsigned char>(c)) != 0 && known->second.size() < 24) known->second += c;
  }
  return known->second =
             fmt::format("{}_{}", known->second.empty() ? "v" : known->second, identifiers_.size());
}

std::string CValues::name_of(TensorId buffer) {
  return identifier(fmt::format("{}[{}]", buffers_[buffer].name, buffer));
}

// Only float32 comes in vectors.
std::string CValues::type_of(const Expr& expr) {
  return expr->lanes > 1 ? float_type(expr->lanes) : c_.scalar_type(expr);
}

std::string CValues::named(const std::string& type, const std::string& text) {
  std::string name = fmt::format("t{}", ++temporaries_);
  line(fmt::format("const {} {} = {};", type, name, text));
  return name;
}

std::string CValues::value(const Expr& expr) {
  return memo_.get(expr, [&] {
    std::string text = expr->lanes == 1 ? scalar(expr, 0) : vector(expr);
    const bool costly = expr->op == Op::kLoad || expr->op == Op::kFloorDiv || expr->op == Op::kFloorMod ||
                        expr->op == Op::kQuotient || expr->op == Op::kModulo || expr->op == Op::kFunction ||
                        expr->op == Op::kPower || expr->op == Op::kRemainder;
    return costly || text.size() > kLongestInline ? named(type_of(expr), text) : text;
  });
}

// Whether the vector exists as one, rather than lane by lane.
bool CValues::is_whole(const Expr& expr) const {
  if (expr->type != DType::kFloat32 || expr->lanes > d_.widest_vector) return false;
  if (expr->op == Op::kLoad)
    return expr->lanes >= kLoopedLanes || moves_whole(expr->tensor(), expr->offset(), expr->guard());
  const bool arithmetic = expr->op == Op::kAdd || expr->op == Op::kSub || expr->op == Op::kMul;
  return expr->op == Op::kVariable || (arithmetic && d_.vector_arithmetic);
}

std::string CValues::component(const Expr& expr, int index) {
  if (expr->lanes == 1) return value(expr);
  if (is_whole(expr)) return value(expr) + lane_suffix(index, expr->lanes);
  if (expr->op == Op::kLoad) return lane_of_load(expr, index);
  if (expr->is_index() || expr->op == Op::kNonNegative) return value(at_lane(expr, index));
  const auto spell = [&] {
    std::string text = scalar(expr, index);
    return text.size() > kLongestInline ? named(c_.scalar_type(expr), text) : text;
  };
  return memo_.get(expr, spell, index + 1);
}

std::string CValues::spread(const Expr& expr, int lanes) {
  if (expr->lanes == lanes && (lanes == 1 || is_whole(expr))) return value(expr);
  if (expr->lanes == 1 && d_.vector_arithmetic)
    return fmt::format(fmt::runtime(d_.make_vector), lanes) + "(" + value(expr) + ")";
  std::vector<std::string> components;
  for (int i = 0; i < lanes; ++i) components.push_back(component(expr, i));
  return fmt::format(fmt::runtime(d_.make_vector), lanes) + "(" + joined(components, ", ") + ")";
}

std::string CValues::operation(const Expr& expr, const auto& spell) {
  std::vector<std::string> args;
  for (const Expr& arg : expr->args) args.push_back(spell(arg));
  return c_.operation(expr, args);
}

std::string CValues::vector(const Expr& expr) {
  if (!is_whole(expr)) return spread(expr, expr->lanes);
  if (expr->op == Op::kVariable) return accumulator(expr, 0);
  if (expr->op == Op::kLoad) return vector_load(expr);
  return operation(expr, [&](const Expr& arg) { return value(arg); });
}

std::string CValues::scalar(const Expr& expr, int lane) {
  switch (expr->op) {
    case Op::kConstant: return c_.constant(expr);
    case Op::kVariable: return expr->is_index() ? identifier(expr->name) : accumulator(expr, lane);
    case Op::kAffine: return affine(expr);
    case Op::kFloorDiv:
    case Op::kFloorMod: return floor_division(expr);
    case Op::kProduct: return product(expr);
    case Op::kQuotient:
    case Op::kModulo: return division_by_index(expr);
    case Op::kAll: return conjunction(expr, lane);
    case Op::kLoad: return scalar_load(expr);
    case Op::kDot: return added_dot("0", expr, lane);
    case Op::kAdd:
      if (expr->args[1]->op != Op::kDot) break;
      return added_dot(component(expr->args[0], lane), expr->args[1], lane);
    case Op::kQuantize: {
      const Expr& x = expr->args[0];
      if (x->op != Op::kDiv) break;
      const std::string dividend = component(x->args[0], lane);
      const std::string quotient = c_.exact_quotient(dividend, component(x->args[1], lane));
      return c_.operation(expr, {quotient, component(expr->args[1], lane)});
    }
    case Op::kShuffle: {
      const int64_t pick = expr->integers[lane];
      return component(expr->args[pick / kSecondVector], static_cast<int>(pick % kSecondVector));
    }
    case Op::kHorizontal: {
      const Expr& whole = expr->args[0];
      Expr total = identity_of(static_cast<Reduction>(expr->integer), expr->dtype());
      for (int i = 0; i < whole->lanes; ++i)
        total = combine(static_cast<Reduction>(expr->integer), total, shuffle(whole, whole, {i}));
      return value(total);
    }
    default: break;
  }
  return operation(expr, [&](const Expr& arg) { return component(arg, lane); });
}

std::string CValues::added_dot(std::string sum, const Expr& product, int lane) {
  for (size_t pair = 0; pair < product->args.size(); pair += 2) {
    const std::string left = component(product->args[pair], lane);
    sum = c_.dot(instruction_of(product), left, component(product->args[pair + 1], lane), sum);
  }
  return sum;
}

// NVRTC does not see that two bounds are of one index, and a window's guards are half of a main loop.
std::string CValues::conjunction(const Expr& all, int lane) {
  const auto bounded = [&](const Expr& condition) {
    const bool is_bound =
        condition->op == Op::kNonNegative && d_.range_check != nullptr && !is_wide(condition->args[0]);
    return is_bound ? std::optional(at_lane(condition->args[0], lane)) : std::nullopt;
  };
  std::vector<std::string> parts;
  for (std::vector<Expr> left = all->args; !left.empty(); left.erase(left.begin())) {
    const std::optional<Expr> index = bounded(left[0]);
    const auto upper = std::find_if(left.begin() + 1, left.end(), [&](const Expr& other) {
      const std::optional<Expr> room = index ? bounded(other) : std::nullopt;
      return room && constant_index(*index + *room) >= 0;
    });
    if (upper == left.end()) {
      parts.push_back(component(left[0], lane));
      continue;
    }
    parts.push_back(
        fmt::format(fmt::runtime(d_.range_check), value(*index), (*index + *bounded(*upper))->integer));
    left.erase(upper);
  }
  return "(" + joined(parts, " && ") + ")";
}

std::string CValues::affine(const Expr& sum) {
  const bool widens = may_pass_int(sum);
  std::string text;
  for (size_t i = 0; i < sum->args.size(); ++i) {
    const int64_t factor = sum->integers[i];
    text += factor < 0 ? (i == 0 ? "-" : " - ") : (i == 0 ? "" : " + ");
    if (widens || is_wide(sum->args[i] * factor)) text += fmt::format("({})", d_.wide_integer);
    text += value(sum->args[i]);
    if (std::abs(factor) != 1) text += fmt::format(" * {}", std::abs(factor));
  }
  if (sum->integer != 0) text += fmt::format(" {} {}", sum->integer < 0 ? '-' : '+', std::abs(sum->integer));
  return "(" + text + ")";
}

std::string CValues::product(const Expr& expr) {
  std::vector<std::string> factors;
  for (const Expr& factor : expr->args) factors.push_back(value(factor));
  return fmt::format("({}{})", may_pass_int(expr) ? fmt::format("({})", d_.wide_integer) : "",
                     joined(factors, " * "));
}

std::string CValues::floor_division(const Expr& expr) {
  const auto [numerator, lift] = lifted_numerator(expr);
  const bool quotient = expr->op == Op::kFloorDiv;
  const std::string text =
      fmt::format("({})(({}){} {} {})", type_of(expr), is_wide(numerator) ? d_.wide_unsigned : "unsigned",
                  value(numerator), quotient ? '/' : '%', expr->integer);
  return quotient && lift != 0 ? fmt::format("{} - {}", text, lift) : text;
}

std::string CValues::division_by_index(const Expr& expr) {
  const Expr& numerator = expr->args[0];
  const Expr divisor = max(expr->args[1], Expr(1));
  const bool quotient = expr->op == Op::kQuotient;
  const std::string a = value(numerator);
  const std::string b = value(divisor);
  if (numerator->range.least >= 0) {
    const char* type = is_wide(numerator) || is_wide(divisor) ? d_.wide_unsigned : "unsigned";
    return fmt::format("({0})(({1}){2} {3} ({1}){4})", type_of(expr), type, a, quotient ? '/' : '%', b);
  }
  // C rounds towards zero.
  return quotient ? fmt::format("{0} / {1} - ({0} % {1} < 0)", a, b)
                  : fmt::format("{0} % {1} + ({0} % {1} < 0 ? {1} : 0)", a, b);
}

// One that is no whole vector is a variable for each lane.
std::string CValues::accumulator(const Expr& variable, int lane) {
  const bool is_one = is_whole(variable);
  const std::string key = is_one ? variable->name : fmt::format("{}[{}]", variable->name, lane);
  const bool fresh = !identifiers_.contains(key);
  std::string name = identifier(key);
  if (fresh) accumulators_.push_back((is_one ? type_of(variable) : c_.scalar_type(variable)) + " " + name);
  return name;
}

void CValues::emit(const Assign& s) {
  const int lanes = s.accumulator->lanes;
  const Expr assigned = cast(s.value, s.accumulator->dtype());
  if (is_whole(s.accumulator)) {
    const std::string name = accumulator(s.accumulator, 0);
    line(name + " = " + spread(assigned, lanes) + ";");
  } else {
    std::vector<std::string> parts;
    for (int i = 0; i < lanes; ++i) parts.push_back(named(c_.scalar_type(assigned), component(assigned, i)));
    for (int i = 0; i < lanes; ++i) line(accumulator(s.accumulator, i) + " = " + parts[i] + ";");
  }
  memo_.wrote_accumulator();
}

}  // namespace autotune
