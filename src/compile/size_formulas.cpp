#include "compile/size_formulas.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/program.h"

namespace autotune {

SizeFormulas::SizeFormulas(const OpenSizes& sizes, Plan& plan) : plan_(plan) {
  if (!plan_.sizing.sizes.empty()) return;
  for (const auto& [name, range] : sizes) plan_.sizing.sizes.push_back({name, range.least, range.most});
  plan_.sizing.formulas.resize(sizes.size());
}

FormulaId SizeFormulas::add(const FormulaRow& row) {
  std::vector<FormulaRow>& rows = plan_.sizing.formulas;
  const auto [known, is_new] =
      by_row_.try_emplace({row.op, row.a, row.b, row.c}, static_cast<FormulaId>(rows.size()));
  if (is_new) rows.push_back(row);
  return known->second;
}

FormulaId SizeFormulas::row_of_size(const std::string& name) const {
  const std::vector<CallSize>& sizes = plan_.sizing.sizes;
  const auto found = std::ranges::find(sizes, name, &CallSize::name);
  expect(found != sizes.end(), "a formula has a size that its plan lacks");
  return static_cast<FormulaId>(found - sizes.begin());
}

FormulaId SizeFormulas::row_of(const Expr& formula) {
  if (const auto known = by_hash_.find(formula->hash); known != by_hash_.end()) return known->second;
  const FormulaId row = translated(*formula);
  by_hash_.emplace(formula->hash, row);
  return row;
}

FormulaId SizeFormulas::folded(FormulaOp op, const std::vector<Expr>& operands) {
  FormulaId result = row_of(operands.front());
  for (size_t i = 1; i < operands.size(); ++i) result = add({op, result, row_of(operands[i])});
  return result;
}

FormulaId SizeFormulas::translated(const Node& node) {
  using enum FormulaOp;
  const std::vector<Expr>& args = node.args;
  switch (node.op) {
    case Op::kConstant: return number(node.integer);
    case Op::kSize: return row_of_size(node.name);
    case Op::kAffine: {
      FormulaId sum = number(node.integer);
      for (size_t i = 0; i < args.size(); ++i)
        sum = add({kAddScaled, sum, row_of(args[i]), node.integers[i]});
      return sum;
    }
    case Op::kFloorDiv: return add({kQuotient, row_of(args[0]), number(node.integer)});
    case Op::kFloorMod: return add({kModulo, row_of(args[0]), number(node.integer)});
    case Op::kQuotient: return folded(kQuotient, args);
    case Op::kModulo: return folded(kModulo, args);
    case Op::kProduct: return folded(kProduct, args);
    case Op::kMax: return folded(kMax, args);
    case Op::kMin:
    case Op::kAll: return args.empty() ? number(1) : folded(kMin, args);
    case Op::kNonNegative: return add({kNonNegative, row_of(args[0])});
    case Op::kNot: return add({kAddScaled, number(1), row_of(args[0]), -1});
    default:
      expect(node.op == Op::kSelect, "a formula depends on more than sizes");
      return add({kSelect, row_of(args[0]), row_of(args[1]), row_of(args[2])});
  }
}

void SizeFormulas::set_items(Launch& launch, const Dim& items, const Expr& condition) {
  const bool is_for_cpu = launch.entry.empty();
  const bool is_fixed = plan_.sizing.sizes.empty() || (items.is_fixed() && is_true(condition) && items != 0);
  (is_for_cpu ? launch.items : launch.grid.x) = is_fixed ? items.most() : std::max<int64_t>(items.most(), 1);
  if (is_fixed) return;
  launch.actual_items = is_true(condition)
                            ? row_of(items)
                            : add({FormulaOp::kSelect, row_of(condition), row_of(items), number(0)});
}

void SizeFormulas::make_room(Buffer& buffer, const Dim& bytes) {
  if (buffer.bytes == 0 && !bytes.is_fixed()) {
    buffer.actual_bytes = row_of(bytes);
  } else if (buffer.actual_bytes || (!bytes.is_fixed() && bytes.most() > buffer.bytes)) {
    const FormulaId held = buffer.actual_bytes ? *buffer.actual_bytes : number(buffer.bytes);
    if (const FormulaId wanted = row_of(bytes); wanted != held)
      buffer.actual_bytes = add({FormulaOp::kMax, held, wanted});
  }
  buffer.bytes = std::max(buffer.bytes, bytes.most());
}

int32_t SizeFormulas::sizes_buffer() {
  Sizing& sizing = plan_.sizing;
  if (!sizing.buffer) {
    sizing.buffer = static_cast<int32_t>(plan_.buffers.size());
    plan_.buffers.push_back({.name = kSizesBuffer,
                             .bytes = std::ssize(sizing.sizes) * size_of(DType::kInt64),
                             .dtype = DType::kInt64});
  }
  return *sizing.buffer;
}

void SizeFormulas::add_rule(const Expr& holds, std::string message) {
  if (is_true(holds)) return;
  const FormulaId row = row_of(holds);
  std::vector<CallRule>& rules = plan_.sizing.rules;
  if (std::ranges::find(rules, row, &CallRule::holds) == rules.end())
    rules.push_back({row, std::move(message)});
}

void SizeFormulas::read_from_input(const std::string& size, int32_t position, const std::string& input,
                                   DType dtype) {
  CallSize& read = plan_.sizing.sizes[row_of_size(size)];
  read.origin = fmt::format("the value of '{}'", input);
  read.input = position;
  read.dtype = dtype;
}

void SizeFormulas::name_axes(const std::string& input, const Dims& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr extent = shape[axis];
    if (extent->op != Op::kSize) continue;
    std::string& origin = plan_.sizing.sizes[row_of_size(extent->name)].origin;
    if (origin.empty()) origin = fmt::format("axis {} of '{}'", axis, input);
  }
}

}  // namespace autotune
