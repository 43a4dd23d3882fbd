// Passes over a finished Graph once, in order, and lets a rule put other nodes in the place of each.
//
// A rule looks only backwards, at nodes that have been rewritten already. It never removes one: those that
// are left without a reader go at the end. What it adds is in normal form, as nothing infers it.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "onnx/graph.h"

namespace autotune::graph {

class Rewriter {
 public:
  using Ids = std::vector<ValueId>;
  using Attributes = decltype(Operation::attributes);
  // The values that stand for the node's outputs, or none to keep it. It sees only nodes whose shapes are
  // known.
  using Rule = std::function<Ids(Rewriter&, const Operation&)>;

  static void run(Graph& graph, const Rule& rule);

  // Valid until the next value is added.
  const Value& operator[](ValueId id) const { return graph_[id]; }
  Shape shape(ValueId id) const { return graph_[id].shape.value(); }
  ElementType type(ValueId id) const { return graph_[id].type; }
  // The node that makes the value, or made it by folding. Null if there is none, or it lacks a shape.
  const Operation* maker(ValueId id) const;
  // The same, but null unless it is of this operator, which may begin with a domain.
  const Operation* maker(ValueId id, std::string_view op) const;
  // As Value::data, but also for a constant that a few nodes calculate from stored ones. Null otherwise.
  LiteralPtr elements(ValueId id) const { return elements_within(id, kMostFoldedNodes); }

  ValueId add(std::string_view op, Ids inputs, ElementType type, Shape shape, Attributes attributes = {});
  // The same operator and attributes on other inputs. Its outputs have their old shapes, and this type.
  Ids repeat(const Operation& node, Ids inputs, ElementType type);
  ValueId reshape(ValueId x, const Shape& shape);
  ValueId transpose(ValueId x, const Ints& perm);
  ValueId scalar(double number, ElementType type);
  ValueId add_value(Value value);

 private:
  static constexpr int kMostFoldedNodes = 8;

  explicit Rewriter(Graph& graph) : graph_(graph), makers_(graph.values.size()) {}

  bool is_known(const Operation& node) const;
  LiteralPtr elements_within(ValueId id, int nodes) const;
  Ids add_node(Operation node, ElementType type, const std::vector<Shape>& shapes);
  void append(Operation node);

  Graph& graph_;
  std::deque<Operation> nodes_;
  std::vector<const Operation*> makers_;  // by value
  const Operation* current_ = nullptr;
};

}  // namespace autotune::graph
