#include "ir/printer.h"

#include <fmt/core.h>

#include "ir/dot.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr const char* kReductions[] = {"sum", "max", "min", "product"};
constexpr const char* kRoles[] = {"input", "constant", "output", "temporary", "derived", "scratch"};

std::string literal(const Node& constant) {
  if (is_float(constant.dtype())) return fmt::format("{:#.6g}", constant.number);
  if (constant.dtype() == DType::kBool) return constant.integer != 0 ? "true" : "false";
  return constant.dtype() == DType::kUInt64 ? std::to_string(static_cast<uint64_t>(constant.integer))
                                            : std::to_string(constant.integer);
}

class Printer {
 public:
  explicit Printer(const std::vector<Tensor>& tensors) : tensors_(tensors) {}

  std::string text(const Expr& expr) const {
    const std::vector<Expr>& args = expr->args;
    const auto infix = [&](const char* sign) { return "(" + list(args, sign) + ")"; };
    const auto applied = [&](std::string_view name) { return fmt::format("{}({})", name, list(args, ", ")); };
    switch (expr->op) {
      case Op::kConstant: return literal(*expr);
      case Op::kSize:
      case Op::kVariable: return expr->name;
      case Op::kLane: return fmt::format("lane{}", expr->lanes);
      case Op::kAffine: return affine(*expr);
      case Op::kFloorDiv: return fmt::format("({} / {})", text(args[0]), expr->integer);
      case Op::kFloorMod: return fmt::format("({} % {})", text(args[0]), expr->integer);
      case Op::kProduct: return list(args, "*");
      case Op::kQuotient: return infix(" / ");
      case Op::kModulo: return infix(" % ");
      case Op::kMin: return applied("min");
      case Op::kMax: return applied("max");
      case Op::kNonNegative: return text(args[0]) + " >= 0";
      case Op::kLess: return infix(" < ");
      case Op::kLessEqual: return infix(" <= ");
      case Op::kEqual: return infix(" == ");
      case Op::kNot: return applied("not");
      case Op::kAll: return infix(" and ");
      case Op::kSelect: return applied("select");
      case Op::kAdd: return infix(" + ");
      case Op::kSub: return infix(" - ");
      case Op::kMul: return infix(" * ");
      case Op::kDiv: return infix(" / ");
      case Op::kFunction: return applied(name_of(static_cast<Function>(expr->integer)));
      case Op::kCast: return applied(name_of(static_cast<DType>(expr->integer)));
      case Op::kPower: return applied("pow");
      case Op::kRemainder: return applied("fmod");
      case Op::kBitAnd: return infix(" & ");
      case Op::kBitOr: return infix(" | ");
      case Op::kBitXor: return infix(" ^ ");
      case Op::kShiftLeft: return infix(" << ");
      case Op::kShiftRight: return infix(" >> ");
      case Op::kBitCast: return applied(fmt::format("as_{}", name_of(expr->dtype())));
      case Op::kToIndex: return applied("index");
      case Op::kDot: return applied(instruction_of(expr).name);
      case Op::kQuantize: return applied(fmt::format("quantize_{}", name_of(expr->dtype())));
      case Op::kTable: return applied("table");
      case Op::kShuffle: return applied("shuffle");
      case Op::kHorizontal: return applied(std::string("lane_") + kReductions[expr->integer]);
      case Op::kLoad: break;
    }
    std::string element = at(expr->tensor(), expr->indices());
    if (is_true(expr->guard())) return element;
    return fmt::format("({} if {} else {})", element, text(expr->guard()), text(expr->fill()));
  }

  std::string declarations() const {
    std::string out;
    for (TensorId id = 0; id < std::ssize(tensors_); ++id) {
      const Tensor& tensor = tensors_[id];
      out += fmt::format("{} {} {}\n", kRoles[static_cast<int>(tensor.role)], name_of(tensor.dtype),
                         at(id, {tensor.shape.begin(), tensor.shape.end()}));
    }
    return out;
  }

  std::string text(const Stage& stage) const {
    const auto axes = [](const std::vector<Axis>& all) {
      std::vector<std::string> parts;
      for (const Axis& axis : all) parts.push_back(fmt::format("{}<{}", axis.name, axis.extent));
      return joined(parts, ", ");
    };
    if (stage.is_update()) {
      return fmt::format("for {}:\n  in order, for {}:\n    {} = {}\n", axes(stage.spatial),
                         axes(stage.serial), at(stage.output, stage.indices), text(stage.body));
    }
    const std::string reduction =
        stage.reduce.empty() ? ""
                             : fmt::format("{} over {} of ", kReductions[static_cast<int>(stage.reduction)],
                                           axes(stage.reduce));
    return fmt::format("for {}:\n  {} = {}{}\n  {} = {}\n", axes(stage.spatial), reduced()->name, reduction,
                       text(stage.body), at(stage.output, stage.indices), text(stage.tail));
  }

  std::string text(const Block& block, const std::string& indent) const {
    std::string out;
    for (const Statement& statement : block) {
      out += indent + std::visit([&](const auto& kind) { return lines(kind, indent); }, statement);
    }
    return out;
  }

 private:
  std::string lines(const Loop& s, const std::string& indent) const {
    return fmt::format("for {} in {} .. {}:\n{}", s.variable, text(s.begin), text(s.end),
                       text(s.body, indent + "  "));
  }
  std::string lines(const Branch& s, const std::string& indent) const {
    return fmt::format("if {}:\n{}{}else:\n{}", text(s.condition), text(s.if_true, indent + "  "), indent,
                       text(s.if_false, indent + "  "));
  }
  std::string lines(const Let& s, const std::string&) const {
    return fmt::format("let {} = {}\n", s.variable, text(s.value));
  }
  std::string lines(const Assign& s, const std::string&) const {
    return fmt::format("{} = {}\n", text(s.accumulator), text(s.value));
  }
  std::string lines(const Store& s, const std::string&) const {
    return fmt::format("{} = {}{}\n", at(s.buffer, {s.offset}), text(s.value),
                       is_true(s.guard) ? "" : " if " + text(s.guard));
  }
  std::string lines(const Prefetch& s, const std::string&) const {
    return fmt::format("prefetch {}\n", at(s.buffer, {s.offset}));
  }
  static std::string lines(const Barrier&, const std::string&) { return "barrier\n"; }
  std::string lines(const AsyncCopy& s, const std::string&) const {
    return fmt::format("copy {} to {}\n", text(s.source), at(s.buffer, {s.offset}));
  }
  static std::string lines(const CommitCopies&, const std::string&) { return "commit copies\n"; }
  static std::string lines(const WaitForCopies& s, const std::string&) {
    return fmt::format("wait for all copies but {}\n", s.pending);
  }
  std::string lines(const LoadWords& s, const std::string&) const {
    return fmt::format("{} = {} bits of {}\n", list(s.words, ", "), name_of(s.dtype), text(s.source));
  }
  std::string lines(const StoreWords& s, const std::string&) const {
    return fmt::format("{} = {}\n", at(s.buffer, {s.offset}), list(s.words, ", "));
  }
  std::string lines(const LoadFragments& s, const std::string&) const {
    return fmt::format("{} = {}fragments at {}\n", list(s.words, ", "), s.transposed ? "transposed " : "",
                       at(s.buffer, {s.offset}));
  }
  std::string lines(const MultiplyFragments& s, const std::string&) const {
    const std::string types =
        s.of_bytes != nullptr ? fmt::format("{} x {}", name_of(s.of_bytes->left), name_of(s.of_bytes->right))
                              : std::string(name_of(s.operands));
    return fmt::format("{} += {} mma({}; {})\n", list(s.sums, ", "), types, list(s.rows, ", "),
                       list(s.columns, ", "));
  }
  std::string lines(const RoundToTf32& s, const std::string&) const {
    return fmt::format("{0} = tf32({0})\n", text(s.word));
  }

  std::string list(const std::vector<Expr>& exprs, std::string_view separator) const {
    std::vector<std::string> parts;
    for (const Expr& expr : exprs) parts.push_back(text(expr));
    return joined(parts, separator);
  }

  std::string at(TensorId id, const std::vector<Expr>& indices) const {
    const std::string name = id < std::ssize(tensors_) ? tensors_[id].name : fmt::format("tensor{}", id);
    return name + "[" + list(indices, ", ") + "]";
  }

  std::string affine(const Node& sum) const {
    std::vector<std::string> terms;
    for (size_t i = 0; i < sum.args.size(); ++i) {
      terms.push_back((sum.integers[i] == 1 ? "" : fmt::format("{}*", sum.integers[i])) + text(sum.args[i]));
    }
    if (sum.integer != 0) terms.push_back(std::to_string(sum.integer));
    return "(" + joined(terms, " + ") + ")";
  }

  const std::vector<Tensor>& tensors_;
};

}  // namespace

std::string to_string(const Expr& expr, const std::vector<Tensor>& tensors) {
  return Printer(tensors).text(expr);
}

std::string to_string(const Compute& compute) {
  const Printer printer(compute.tensors);
  std::string out = printer.declarations();
  for (const Stage& stage : compute.stages) out += printer.text(stage);
  return out;
}

std::string to_string(const Program& program) {
  const Printer printer(program.buffers);
  std::string out = printer.declarations();
  for (const Kernel& kernel : program.kernels) {
    out += fmt::format("{}kernel {}, for {} in 0 .. {}{}:\n{}", kernel.setup ? "setup " : "", kernel.name,
                       kWorkItem, kernel.work_items,
                       kernel.threads > 1 ? fmt::format(", {} in 0 .. {}", kThread, kernel.threads) : "",
                       printer.text(kernel.body, "  "));
  }
  return out;
}

}  // namespace autotune
