#include "model/attention.h"

#include <algorithm>

#include "schedule/nest.h"

namespace autotune::model {
namespace {

std::optional<AttentionProduct> product_in(const Step& step, const BandedStep& banded) {
  const Stage& stage = step.compute.stages[0];
  if (step.compute.stages.size() != 1 || !stage.is_contraction() || stage.dtype() != DType::kFloat32 ||
      stage.reduce.size() != 1 || banded.spans_outer)
    return std::nullopt;
  std::vector<Axis> columns = stage.spatial;
  std::erase_if(columns, [&](const Axis& axis) {
    return axis.extent == 1 || axis.name == banded.axis.name ||
           std::ranges::count(banded.outer, axis.name, &Axis::name) > 0;
  });
  const Expr &own = stage.body->args[0], &shared = stage.body->args[1];
  if (columns.size() != 1 || depends_on(own, columns[0].name) || depends_on(shared, banded.axis.name) ||
      !is_true(own->guard()) || !is_true(shared->guard()))
    return std::nullopt;
  return AttentionProduct{&step, &banded, columns[0], stage.reduce[0], own, shared};
}

// Of rows of that length, with nothing after it.
bool is_plain_softmax(const Step& step, const Dim& length) {
  const Json* op = step.task ? step.task->definition.find("op") : nullptr;
  const Stage& last = step.compute.stages.back();
  const Tensor& input = step.compute.tensors[0];
  return op != nullptr && *op == Json("softmax") && last.body->op == Op::kMul && last.tail == reduced() &&
         last.loads().size() == 2 && input.shape.size() == 3 && input.shape[1] == length &&
         input.shape[2] == 1;
}

}  // namespace

std::optional<Attention> attention_in(const Model& model, const BandCut& cut) {
  if (cut.steps.size() != 3 || cut.passing.size() != 2 || cut.has_halo()) return std::nullopt;
  const Step* steps = &model.steps[cut.run.first];
  const std::optional<AttentionProduct> scores = product_in(steps[0], cut.steps[0]);
  const std::optional<AttentionProduct> mixing = product_in(steps[2], cut.steps[2]);
  if (!scores || !mixing) return std::nullopt;
  const Dim& keys = scores->column.extent;
  const auto result_of = [&](size_t s) { return steps[s].arrays[steps[s].output()]; };
  const auto has_dense_rows = [&](size_t s) {
    return cut.steps[s].pitch == keys && cut.steps[s].rows == cut.rows() &&
           model.arrays[result_of(s)].dtype == DType::kFloat32;
  };
  const auto reads_passing = [&](const Expr& read) {
    return cut.passing.contains(steps[2].arrays[read->tensor()]);
  };
  const Expr weights = flat_loads(steps[2].compute, mixing->own);
  const bool fits = has_dense_rows(0) && has_dense_rows(1) && is_plain_softmax(steps[1], keys) &&
                    mixing->term.extent == keys && steps[1].arrays[0] == result_of(0) &&
                    steps[2].arrays[weights->tensor()] == result_of(1) &&
                    slope(weights->offset(), mixing->term.name) == 1 &&
                    std::ranges::count_if(mixing->stage().loads(), reads_passing) == 1;
  return fits ? std::optional(Attention{*scores, *mixing}) : std::nullopt;
}

}  // namespace autotune::model
