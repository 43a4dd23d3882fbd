// Makes the rows of operators whose every output element comes from the inputs' elements at the same place.
#pragma once

#include "onnx/operators.h"

namespace autotune::graph {

using Operands = std::vector<Expr>;  // empty where an input is left out
using Pointwise = std::function<Expr(const Operands&, const Operation&)>;
using Unary = std::function<Expr(const Expr&)>;
using Binary = Expr (*)(const Expr&, const Expr&);

// So many inputs, which broadcast.
OperatorRow::Infer infer_fixed(size_t inputs, std::optional<ElementType> type = {});
void infer_variadic(Inference& op);

Field::Element formula_of(const Definition& op, Pointwise formula, const std::vector<FieldPtr>& inputs);
// Of any number of inputs, from the left.
Field::Element combined(const Definition& op, Binary formula);
// Of inputs that have one type.
OperatorRow::Define pointwise(Pointwise formula);

OperatorRow unary(std::string_view name, Takes takes, Unary formula, std::optional<ElementType> type = {});
OperatorRow function(std::string_view name, Function which, Takes takes = Takes::kFloats);
OperatorRow variadic(std::string_view name, Takes takes, Binary formula);
OperatorRow binary(std::string_view name, Takes takes, Binary formula, std::optional<ElementType> type = {});

}  // namespace autotune::graph
