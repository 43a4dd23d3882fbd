// From formulas of sizes to a plan's table of them (plan/sizing.h). Equal parts get one row.
//
//   SizeFormulas formulas(sizes, plan);
//   formulas.set_items(launch, kernel.work_items, condition);
//   formulas.make_room(buffer, tensor.bytes());
//
// With no sizes the table stays empty, and these only set numbers.
#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "ir/dim.h"
#include "plan/plan.h"

namespace autotune {

class SizeFormulas {
 public:
  // It writes to the plan's `sizing`, and the plan must stay in its place meanwhile. `sizes` are in the order
  // that `bind_sizes` was given. A table that the plan has already is added to.
  SizeFormulas(const OpenSizes& sizes, Plan& plan);

  // Of a formula, or of a condition on sizes.
  FormulaId row_of(const Expr& formula);

  // The launch has so many items where the condition holds, and elsewhere it is skipped.
  void set_items(Launch& launch, const Dim& items, const Expr& condition = Expr::boolean(true));
  // Makes the buffer hold at least so many bytes in each call. A new buffer has 0, and one that temporaries
  // share is given each in turn.
  void make_room(Buffer& buffer, const Dim& bytes);
  // The plan's buffer for kSizesBuffer, which is added when first asked for.
  int32_t sizes_buffer();

  void add_rule(const Expr& holds, std::string message);
  // Each call reads that size from its input at this position.
  void read_from_input(const std::string& size, int32_t position, const std::string& input, DType dtype);
  // So that messages can say which axis of which input a size is. The first mention counts.
  void name_axes(const std::string& input, const Dims& shape);

 private:
  FormulaId add(const FormulaRow& row);
  FormulaId number(int64_t value) { return add({.op = FormulaOp::kNumber, .c = value}); }
  FormulaId translated(const Node& node);
  FormulaId folded(FormulaOp op, const std::vector<Expr>& operands);
  FormulaId row_of_size(const std::string& name) const;

  Plan& plan_;
  std::unordered_map<uint64_t, FormulaId> by_hash_;
  std::map<std::tuple<FormulaOp, FormulaId, FormulaId, int64_t>, FormulaId> by_row_;
};

}  // namespace autotune
