#include "model/operands.h"

#include "ir/traverse.h"

namespace autotune::model {
namespace {

// From a tail that adds any C to the product: alpha * product + beta * C, rounded once.
void apply_factors(const graph::Operation& gemm, Stage& stage) {
  const double alpha = gemm.real("alpha");
  const double beta = gemm.real("beta");
  if (alpha == 1 && beta == 1) return;
  const std::vector<Expr> terms = parts_of(stage.tail, Op::kLoad);
  stage.tail = reduced() * alpha;
  if (!terms.empty()) stage.tail = stage.tail + terms.front() * beta;
}

}  // namespace

Compute compute_of(const graph::Group& group) {
  const graph::Anchor& anchor = group.anchor;
  Json::Array epilogue = anchor.epilogue.steps;
  // The steps with parameters are those by which a task names a Gemm's factors.
  std::erase_if(epilogue, [](const Json& step) { return step.is_object(); });
  Compute compute = make_task(Json(group.task.definition).set("epilogue", epilogue)).compute;
  if (anchor.node->is("Gemm")) apply_factors(*anchor.node, compute.stages.back());
  return compute;
}

std::vector<Builder::Argument> arguments_of(const graph::Anchor& anchor, const FieldOf& field_of) {
  std::vector<Builder::Argument> arguments;
  for (const graph::Operand& operand : anchor.operands) {
    FieldPtr field = field_of(operand.value);
    if (operand.broadcast_to && field->elements() != graph::count_of(*operand.broadcast_to)) {
      field = graph::derive({field}, *operand.broadcast_to,
                            [field](const Indices& indices) { return broadcast_at(*field, indices); });
    }
    arguments.push_back(
        {field, order_in(operand.is_image ? anchor.layout : Layout::kChannelsFirst, field->shape.size())});
  }
  return arguments;
}

}  // namespace autotune::model
