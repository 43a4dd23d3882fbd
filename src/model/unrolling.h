// Runs a recurrence (onnx/recurrence.h) by repeating its steps on fresh arrays.
//
// The time is data, so all times share their code. And as no element is written twice, merging and the reuse
// of buffers need not know of loops. An open length is unrolled to its upper end, and a call skips the times
// that it lacks.
#pragma once

#include <vector>

#include "model/builder.h"
#include "onnx/definition.h"

namespace autotune::model {

class Unrolling {
 public:
  Unrolling(Model& model, Builder& builder) : model_(model), builder_(builder) {}

  // These stand for the definitions of the two nodes. `end` throws InputError if the model gets too long.
  void begin(const graph::Definition& op);
  void end(const graph::Definition& op);

 private:
  ArrayId store_at_time(const Field& row, const Field& time, Field& whole);
  ArrayId store_last(const Field& next, Field& last);
  std::vector<Step*> varying_steps() const;

  Model& model_;
  Builder& builder_;
  std::vector<ArrayId> states_;
  size_t first_step_ = 0;
};

}  // namespace autotune::model
