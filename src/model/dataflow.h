// Who makes and who reads each value of a graph: the questions that fusion asks.
#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "onnx/graph.h"

namespace autotune::graph {

using Nodes = std::vector<const Operation*>;

bool is_any(const Operation& node, std::initializer_list<std::string_view> ops);

// It changes the shape, and not the order of the elements.
bool is_view(const Operation& node);

// Both run equally often and under the same conditions, so one kernel may do the work of both.
bool run_together(const Operation& a, const Operation& b);

class Dataflow {
 public:
  // The graph must outlive this.
  explicit Dataflow(const Graph& graph);

  const Value& operator[](ValueId id) const { return graph_[id]; }
  // Throws InputError if the value is absent or its shape unknown.
  const Shape& shape(ValueId id) const;

  // Null for an input or a stored constant.
  const Operation* producer(ValueId id) const { return id == kAbsent ? nullptr : producers_[id]; }
  // Each once, in the graph's order.
  const Nodes& readers(ValueId id) const { return readers_[id]; }
  bool is_output(ValueId id) const { return outputs_[id]; }
  // Nothing but these nodes needs the value, not even the model's caller.
  bool is_private(ValueId id, std::span<const Operation* const> nodes) const;
  // Null unless the value is private to one node, which runs together with its producer.
  const Operation* sole_reader(ValueId id) const;

  // It comes from a convolution or a pool, and no node on the way gave its dimensions another meaning.
  bool is_image(ValueId id) const { return images_[id]; }

  // The value is a constant that, broadcast to `whole`, changes along no other than the `axes`.
  bool is_constant_along(ValueId id, const Shape& whole, const Ints& axes) const;

 private:
  bool makes_image(const Operation& node, ValueId output) const;

  const Graph& graph_;
  Nodes producers_;
  std::vector<Nodes> readers_;
  std::vector<bool> outputs_;
  std::vector<bool> images_;
};

}  // namespace autotune::graph
