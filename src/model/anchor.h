// An anchor: the nodes that hold one reduction, as one of the operators in `ops`.
#pragma once

#include <set>

#include "model/dataflow.h"
#include "ops/window.h"
#include "support/json.h"

namespace autotune::graph {

// Where an argument of the operator comes from.
struct Operand {
  ValueId value = kAbsent;
  std::optional<Shape> broadcast_to;  // for a value that may have fewer elements than the argument
  bool is_image = false;              // it is stored in the anchor's layout
};

// The dimension of the anchor's output, as the model has it, that per-channel operands follow.
enum class Channels : uint8_t { kNone, kSecond, kLast };

// The epilogue in a task's definition. A run of per-channel constants counts as one scale and one bias at
// most, and constant weights stand for the scale. So a layer has one key, however its exporter arranged them.
struct EpilogueSpelling {
  Json::Array steps;
  bool covers_factor = false;  // a further per-channel factor adds no step
  bool covers_term = false;

  void add(Json step) {
    steps.push_back(std::move(step));
    covers_factor = covers_term = false;
  }

  void add_scale(bool is_constant = true) {
    add("scale");
    covers_factor = is_constant;
  }

  void add_bias(bool is_constant = true) {
    steps.emplace_back("bias");
    covers_factor &= is_constant;
    covers_term = is_constant;
  }
};

inline Json affine_step(double alpha, double beta) {
  return Json::object({{"op", "affine"}, {"alpha", alpha}, {"beta", beta}});
}

struct Anchor {
  const Operation* node = nullptr;  // that holds the reduction, or one of them
  // All whose work it does. Only `output` is read by others. A Pad or Transpose in front that has other
  // readers is bypassed, and not listed.
  Nodes nodes;
  ValueId output = kAbsent;
  std::vector<Operand> operands;  // one for each argument of its Compute, in that order
  // Channels last: the output and the operands that are images are stored with the model's dimension 1 moved
  // to the end. Channels first: they are stored as in the model.
  Layout layout = Layout::kChannelsFirst;
  Channels channels = Channels::kNone;
  bool reads_bytes = false;   // its task has the 8-bit type of its first operand, whatever its result has
  Json spelling;              // of the operator as a task, without type and epilogue
  EpilogueSpelling epilogue;  // what the nodes themselves do after the reduction, such as adding a bias

  // The node's result becomes the anchor's.
  void cover(const Operation& next) {
    nodes.push_back(&next);
    output = next.output(0);
  }
};

// The nodes that belong to some group.
using Claimed = std::set<const Operation*>;

}  // namespace autotune::graph
