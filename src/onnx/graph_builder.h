// A Graph in the making: each node that is added gets its shapes and its normal form, or is folded away.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnx/folding.h"
#include "onnx/formula_folding.h"
#include "onnx/graph.h"
#include "onnx/open_sizes.h"
#include "onnx/operators.h"
#include "onnx/sizes.h"

namespace autotune::graph {

Value constant_value(Literal tensor, std::string name = {});

class GraphBuilder {
 public:
  // Why a node's outputs have no shapes. The reason is empty if an earlier node is to blame.
  struct Failure {
    std::string reason;
    bool always_told = false;  // and not only if it hides a reduction
  };

  // It adds to `equalities` what the nodes outside any branch need equal.
  GraphBuilder(Sizes& sizes, Folder& folder, std::vector<Equality>& equalities)
      : sizes_(sizes), folder_(folder), equalities_(equalities) {}

  Graph& graph() { return graph_; }
  Sizes& sizes() { return sizes_; }
  // References to values last until the next one is added.
  Value& operator[](ValueId id) { return graph_.values.at(id); }

  ValueId add_value(Value value);
  ValueId add_constant(Literal tensor) { return add_value(constant_value(std::move(tensor))); }
  ValueId add_ints(const Ints& values) {
    return add_constant(Literal::of_ints(values, {std::ssize(values)}));
  }
  // Values that may follow from sizes, for the node `owner` to read.
  ValueId add_extents(const Dims& extents, const Shape& shape, const Operation& owner);
  ValueId add_dims(const Dims& dims, const Operation& owner) {
    return add_extents(dims, {std::ssize(dims)}, owner);
  }
  ValueId add_condition(const Expr& holds, const Operation& owner);
  // It must hold in the calls that meet `condition`. Throws InputError if it never does.
  void add_rule(const Operation& node, const Expr& holds, const std::string& complaint);

  // The node is of the newest opset, and its outputs are new values that have only a name. Throws InputError
  // for a node that cannot run; if that may be due to an assumption of ours, it is only a failure.
  std::optional<Failure> add(Operation node);
  // A helper node of one output, which is returned.
  ValueId add_helper(Operation node);
  // A node that has no row, and whose outputs the caller fills in.
  void append(Operation node);

  void skip(const Operation& node, Failure failure);
  // Its shape rests on a value that we chose for a data-dependent size.
  void mark_assumed(ValueId id) { assumed_[id] = true; }

  // Drops the nodes that are no longer needed, and lists what was skipped.
  Graph finish();

  // Of the nodes that are added from now on.
  std::string branch;
  Expr condition = Expr::boolean(true);

 private:
  struct PendingSkip {
    std::vector<ValueId> outputs;
    Skipped skipped;
    bool always_told;
  };

  void apply(const OperatorRow& row, const Operation& node);
  void expand(const OperatorRow& row, Operation node);
  void add_demands(const Operation& node, const SizeChecks& checks);
  std::optional<Operation> with_inputs_respelled(Operation node, const SizeChecks& checks);
  void set_formulas(ValueId id, Formulas formulas, const Operation& owner);
  bool try_to_fold_formulas(const Operation& node);
  bool try_to_fold(const Inference& op);
  bool reads_assumed(const Operation& node) const;
  void mark_outputs_assumed(const Operation& node);
  void list_skipped();

  Sizes& sizes_;
  Folder& folder_;
  std::vector<Equality>& equalities_;
  Graph graph_;
  std::vector<bool> assumed_;
  std::vector<PendingSkip> skips_;
  int64_t folded_elements_ = 0;
  double folding_operations_ = 0;
};

}  // namespace autotune::graph
