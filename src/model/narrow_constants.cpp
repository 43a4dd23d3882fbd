#include "model/narrow_constants.h"

#include <algorithm>

namespace autotune::model {
namespace {

// Of views and casts between a weight and its Gather.
constexpr int kLongestWayToGather = 4;

bool keeps_rows(const graph::Operation& node) { return is_view(node) || node.is("Cast"); }

bool is_widened(const graph::Dataflow& flow, graph::ValueId id, int steps) {
  const graph::Operation* node = flow.producer(id);
  if (node == nullptr || steps == 0 || !(keeps_rows(*node) || node->is("DequantizeLinear"))) return false;
  return bits_of(flow[node->input(0)].type) < bits_of(flow[id].type) ||
         is_widened(flow, node->input(0), steps - 1);
}

bool is_gathered(const graph::Dataflow& flow, graph::ValueId id, int steps) {
  return steps > 0 && std::ranges::any_of(flow.readers(id), [&](const graph::Operation* node) {
           if (node->input(0) != id || node->output(0) == graph::kAbsent) return false;
           return node->is("Gather") || (keeps_rows(*node) && is_gathered(flow, node->output(0), steps - 1));
         });
}

}  // namespace

bool stays_narrow(const graph::Dataflow& flow, graph::ValueId constant) {
  return flow[constant].type.narrow() != nullptr || (is_widened(flow, constant, kLongestWayToGather) &&
                                                     is_gathered(flow, constant, kLongestWayToGather));
}

}  // namespace autotune::model
