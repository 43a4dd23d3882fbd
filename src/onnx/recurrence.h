// A loop within an expansion: the parts that are added between its construction and
// `finish` run once at each time.
//
// The graph holds them once, with their `repeat`, between a BeginRecurrence and an EndRecurrence. The first
// turns initial values into the states, of which the first is the time. The second takes the states, their
// next values and an output. It gives the outputs of all times, and the last states. model/unrolling.h runs
// them.
#pragma once

#include "onnx/expansion.h"

namespace autotune::graph {

inline constexpr std::string_view kBeginRecurrence = "autotune.BeginRecurrence";
inline constexpr std::string_view kEndRecurrence = "autotune.EndRecurrence";

class Recurrence {
 public:
  // At some sizes there is at least one time. In a call that has none, the last states are zeros.
  Recurrence(Expansion& op, const Dim& times, bool backwards, const Expansion::Ids& initial);

  ValueId time() const { return time_; }  // an int32
  const Expansion::Ids& states() const { return states_; }
  // Of a tensor whose first axis is the time.
  ValueId now(ValueId sequence) const;

  // Returns the outputs, by time, and then the last states.
  Expansion::Ids finish(const Expansion::Ids& next, ValueId output);

 private:
  Expansion& op_;
  Dim times_;
  bool backwards_;
  ValueId time_;
  Expansion::Ids states_;
};

}  // namespace autotune::graph
