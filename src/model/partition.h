// Cuts a graph into groups, each a node that holds a reduction and what fuses into it: one task a group.
//
// A group says which of the model's values its kernel reads and writes, so that the model can be run from
// the very tasks that were tuned. Logs know tasks by their keys: a change in what fuses orphans their
// records.
#pragma once

#include "model/dataflow.h"
#include "ops/window.h"
#include "task/task.h"

namespace autotune::graph {

// Where an argument of a kernel comes from: `factor * value`, broadcast to the tensor if it is smaller.
struct Operand {
  // kAbsent where `folded` makes all of it: it starts as zeros for a bias, and as ones for a scale.
  ValueId value = kAbsent;
  double factor = 1;
  // Nodes that each calculate `a * x + b` with constants a and b for each output channel, in order.
  // A bias goes through them as their x. Weights and scales are only multiplied by each a.
  Nodes folded;
  enum class Kind : uint8_t { kOther, kBias, kLikeOutput } kind = Kind::kOther;
};

struct Group {
  Task task;
  const Node* anchor = nullptr;  // the node that holds the reduction, or one of them
  // The nodes whose work the kernel does, in the graph's order. Only the last one's result is read outside
  // the group, so the kernel can run in that node's place. A Pad or Transpose in front that has other readers
  // is bypassed, and not listed.
  Nodes nodes;
  std::vector<Operand> operands;  // one for each argument of the task's Compute, in its order
  ValueId output = kAbsent;
  // Channels last: the first operand, the output and operands shaped like it are stored with the model's
  // dimension 1 moved to the end. Channels first: they are stored as in the model.
  Layout layout = Layout::kChannelsFirst;
};

// It points into the graph.
struct Partition {
  std::vector<Group> groups;     // in the order of their last nodes
  std::vector<Skipped> skipped;  // the nodes that hold a reduction and are in no group
};

bool is_quantized(const Node& node);

// `layout` is that of images. The operands of a quantised operator keep their integer type, though its task
// is in float32.
Partition partition(const Graph& graph, Layout layout);

}  // namespace autotune::graph
