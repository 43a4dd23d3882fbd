// Kernels read a call's sizes from a buffer. Each formula is worked out once, before the loops.
#include <algorithm>
#include <unordered_map>

#include "ir/program.h"
#include "ir/traverse.h"
#include "support/arithmetic.h"

namespace autotune {
namespace {

class FormulaNamer {
 public:
  FormulaNamer(const OpenSizes& sizes, TensorId buffer) : sizes_(sizes), buffer_(buffer) {}

  // Its simplifications have been made, so from here on only the ranges of its parts matter.
  Expr with_names(const Expr& expr) {
    if (!expr->is_open) return expr;
    if (const auto known = done_.find(expr->hash); known != done_.end()) return known->second;
    return done_[expr->hash] = expr->is_index() && is_formula(expr) ? named(expr) : rebuilt(expr);
  }

  Block definitions() && { return std::move(definitions_); }

 private:
  Expr named(const Expr& formula) {
    const Expr value = formula->op == Op::kSize ? size_from_buffer(formula) : with_named_args(formula);
    const std::string name = "$size" + std::to_string(definitions_.size());
    definitions_.emplace_back(Let{name, value});
    return variable(name, formula->range);
  }

  Expr size_from_buffer(const Expr& size) const {
    const auto found = std::ranges::find(sizes_, size->name, &OpenSize::name);
    expect(found != sizes_.end(), "a kernel has a size that its calls do not give");
    const Expr position = static_cast<int64_t>(found - sizes_.begin());
    return to_index(load(buffer_, {position}, Expr::boolean(true), structural_zero(DType::kInt64)),
                    size->range);
  }

  Expr with_named_args(const Expr& expr) {
    std::vector<Expr> args;
    for (const Expr& arg : expr->args) args.push_back(with_names(arg));
    return with_args(expr, args);
  }

  Expr rebuilt(const Expr& expr) {
    if (expr->op == Op::kVariable) return variable(expr->name, expr->range);
    if (expr->op != Op::kProduct) return with_named_args(expr);
    Expr stride = 1;
    Expr rest = 1;
    for (const Expr& atom : expr->args) {
      if (is_formula(atom)) {
        stride = stride * atom;
      } else {
        rest = rest * with_names(atom);
      }
    }
    return rest * with_names(stride);
  }

  const OpenSizes& sizes_;
  TensorId buffer_;
  Block definitions_;
  std::unordered_map<uint64_t, Expr> done_;
};

}  // namespace

Program bind_sizes(Program program, const OpenSizes& sizes) {
  if (sizes.empty()) return program;
  const auto buffer = static_cast<TensorId>(program.buffers.size());
  program.buffers.push_back({kSizesBuffer, {std::ssize(sizes)}, Role::kInput, DType::kInt64});
  for (Kernel& kernel : program.kernels) {
    FormulaNamer namer(sizes, buffer);
    change_expressions(kernel.body, [&](const Expr& expr) { return namer.with_names(expr); });
    Block body = std::move(namer).definitions();
    expect(body.empty() || !kernel.setup, "a setup kernel depends on a size");
    append(body, std::move(kernel.body));
    kernel.body = std::move(body);
  }
  return program;
}

}  // namespace autotune
