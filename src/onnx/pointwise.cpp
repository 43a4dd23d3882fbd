#include "onnx/pointwise.h"

namespace autotune::graph {
namespace {

// What is broadcast this many times over is worked out only once.
constexpr int64_t kReuseThatPays = 4;
// Of one formula. A Sum of more is worked out in several kernels.
constexpr size_t kMostOperands = 32;

void infer_broadcast(Inference& op, std::optional<ElementType> type = {}) {
  Dims shape = op.shape(0);
  for (size_t i = 1; i < op.node.inputs.size(); ++i) shape = op.broadcast(shape, op.shape(i));
  op.yield(shape, type);
}

}  // namespace

void infer_variadic(Inference& op) { infer_broadcast(op); }

OperatorRow::Infer infer_fixed(size_t inputs, std::optional<ElementType> type) {
  return [=](Inference& op) {
    require(op.node.inputs.size() == inputs, "it has {} inputs instead of {}", op.node.inputs.size(), inputs);
    infer_broadcast(op, type);
  };
}

Field::Element formula_of(const Definition& op, Pointwise formula, const std::vector<FieldPtr>& inputs) {
  for (const FieldPtr& input : inputs) {
    if (input != nullptr && input->elements().most() * kReuseThatPays <= op.results[0]->elements().most())
      op.store.store_unless_view(*input);
  }
  return [formula = std::move(formula), inputs, &node = op.node](const Indices& indices) {
    Operands values;
    for (const FieldPtr& input : inputs)
      values.push_back(input != nullptr ? broadcast_at(*input, indices) : Expr());
    return formula(values, node);
  };
}

OperatorRow::Define pointwise(Pointwise formula) {
  return [formula = std::move(formula)](const Definition& op) {
    op.require_one_type();
    op.yield(formula_of(op, formula, op.inputs));
  };
}

Field::Element combined(const Definition& op, Binary formula) {
  op.require_one_type();
  const Pointwise chain = [formula](const Operands& x, const Operation&) {
    Expr result = x[0];
    for (size_t i = 1; i < x.size(); ++i) result = formula(result, x[i]);
    return result;
  };
  std::vector<FieldPtr> operands;
  for (const FieldPtr& input : op.inputs) {
    if (operands.size() == kMostOperands) {
      operands = {std::make_shared<Field>(
          Field{op.shape(), formula_of(op, chain, operands), op.node.name, arithmetic_type(op.dtype())})};
      op.store.store(*operands[0]);
    }
    operands.push_back(input);
  }
  return formula_of(op, chain, operands);
}

OperatorRow unary(std::string_view name, Takes takes, Unary formula, std::optional<ElementType> type) {
  return {name, "", infer_fixed(1, type),
          pointwise(
              [formula = std::move(formula)](const Operands& x, const Operation&) { return formula(x[0]); }),
          takes};
}

OperatorRow function(std::string_view name, Function which, Takes takes) {
  return unary(name, takes, [which](const Expr& x) { return call(which, x); });
}

OperatorRow variadic(std::string_view name, Takes takes, Binary formula) {
  return {name, "", infer_variadic, [formula](const Definition& op) { op.yield(combined(op, formula)); },
          takes};
}

OperatorRow binary(std::string_view name, Takes takes, Binary formula, std::optional<ElementType> type) {
  OperatorRow row = variadic(name, takes, formula);
  row.infer = infer_fixed(2, type);
  return row;
}

}  // namespace autotune::graph
