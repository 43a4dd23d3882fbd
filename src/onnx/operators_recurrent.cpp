// Recurrent layers.

#include "onnx/operators.h"

namespace autotune::graph {
namespace {

void infer_recurrent(Inference& op) {
  const Dims x = op.shape(0, 3, 3);
  const Dims recurrence = op.shape(2, 3, 3);
  const Dim directions = recurrence[0];
  const Dim hidden = recurrence[2];
  const bool batch_first = op.settle_integer("layout", 0) != 0;
  op.yield(batch_first ? Dims{x[0], x[1], directions, hidden} : Dims{x[0], directions, x[1], hidden});
  const Dims state = batch_first ? Dims{x[0], directions, hidden} : Dims{directions, x[1], hidden};
  op.yield(state);
  op.yield(state);
}

}  // namespace

OperatorRows recurrent_operators() {
  const std::string of_recurrent =
      "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional hidden_size "
      "layout";
  return {
      {"RNN", of_recurrent, infer_recurrent},
      {"GRU", of_recurrent + " linear_before_reset", infer_recurrent},
      {"LSTM", of_recurrent + " input_forget", infer_recurrent},
  };
}

}  // namespace autotune::graph
