#include "onnx/recurrence.h"

#include "onnx/open_extents.h"
#include "onnx/operators.h"

namespace autotune::graph {
namespace {

void infer_begin_recurrence(Inference& op) {
  for (size_t i = 0; i < op.node.inputs.size(); ++i) op.yield(op.shape(i), op.type(i));
}

void infer_end_recurrence(Inference& op) {
  const size_t output = op.node.inputs.size() - 1;
  op.yield(Dims{op.node.dim("times")} + op.shape(output), op.type(output));
  for (size_t i = 1; i < output / 2; ++i) op.yield(op.shape(i), op.type(i));
}

// A Gather, but for its check.
void define_row_at(const Definition& op) {
  op.yield_moved([sequence = op.input(0), time = converted(op.input(1), DType::kInt64)](const Indices& i) {
    return sequence->at(Indices{index_below(time->only_element(), sequence->shape[0])} + i);
  });
}

}  // namespace

// One time needs no loop.
Recurrence::Recurrence(Expansion& op, const Dim& times, bool backwards, const Expansion::Ids& initial)
    : op_(op),
      times_(times),
      backwards_(backwards),
      time_(op.cast(op.dim(backwards ? times - 1 : 0), DType::kInt32)),
      states_(initial) {
  if (times == 1) return;
  const Expansion::Ids all =
      op.apply_many(kBeginRecurrence, Expansion::Ids{time_} + initial, 1 + initial.size());
  time_ = all[0];
  states_ = part_of(all, 1);
  op.repeat = times.most();
}

ValueId Recurrence::now(ValueId sequence) const {
  return times_ == 1 ? op_.reshape(sequence, part_of(op_.shape(sequence), 1))
                     : op_.apply("autotune.RowAt", {sequence, time_});
}

Expansion::Ids Recurrence::finish(const Expansion::Ids& next, ValueId output) {
  using Ids = Expansion::Ids;
  if (times_ == 1) return Ids{op_.reshape(output, Shape{1} + op_.shape(output))} + next;
  const ValueId later = op_.apply("Add", {time_, op_.scalar(backwards_ ? -1 : 1, DType::kInt32)});
  op_.repeat = 1;
  return op_.apply_many(kEndRecurrence, Ids{time_} + states_ + Ids{later} + next + Ids{output},
                        1 + next.size(), {{"times", dim_attribute(times_)}});
}

OperatorRows recurrence_operators() {
  return {
      {.op = kBeginRecurrence, .infer = infer_begin_recurrence, .random = true},
      {.op = kEndRecurrence, .attributes = "times", .infer = infer_end_recurrence},
      {"autotune.RowAt", "", [](Inference& op) { op.yield(part_of(op.shape(0), 1)); }, define_row_at},
  };
}

}  // namespace autotune::graph
