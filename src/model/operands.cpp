#include "model/operands.h"

#include <algorithm>
#include <iterator>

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

// A product's tensors have their batch as one dimension. With one for each axis, they can be views of the
// heads of several sequences, where otherwise even a call with one sequence would need copies.
void unfold_batches(Compute& product) {
  Stage& stage = product.stages.back();
  const std::vector<Axis> batch(stage.spatial.begin(), stage.spatial.end() - 2);
  if (batch.size() == 1 || are_fixed(extents_of(batch))) return;
  const auto unfolded = [&](TensorId id, const Indices& indices) {
    std::vector<Axis> axes;
    std::ranges::copy_if(batch, std::back_inserter(axes),
                         [&](const Axis& axis) { return depends_on(indices[0], axis.name); });
    Dims& shape = product.tensors[id].shape;
    shape = graph::operator+(extents_of(axes), {shape[1], shape[2]});
    return graph::operator+(indices_of(axes), {indices[1], indices[2]});
  };
  stage.indices = unfolded(stage.output, stage.indices);
  stage.body = rewrite(stage.body, Op::kLoad, [&](const Expr& old) {
    if (old->indices().size() == 1) return old;  // a zero point
    return load(old->tensor(), unfolded(old->tensor(), old->indices()), old->guard(), old->fill());
  });
}

}  // namespace

Compute compute_of(const graph::Group& group) {
  const graph::Anchor& anchor = group.anchor;
  Json::Array epilogue = anchor.epilogue.steps;
  // The steps with parameters are those by which a task names a Gemm's factors.
  std::erase_if(epilogue, [](const Json& step) { return step.is_object(); });
  Compute compute = make_task(Json(group.task.definition).set("epilogue", epilogue)).compute;
  if (anchor.node->is("Gemm")) apply_factors(*anchor.node, compute.stages.back());
  if (is_any(*anchor.node, {"MatMul", "MatMulInteger"})) unfold_batches(compute);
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
