// What an operator's `define` works with: it makes its results' fields from those of its inputs. The node is
// in normal form, and some result is not empty. A form of the operator that it cannot do gets an InputError.
#pragma once

#include <functional>
#include <vector>

#include "onnx/field.h"
#include "onnx/graph.h"

namespace autotune::graph {

// Both ends included.
struct Bounds {
  Dim least;
  Dim most;
};

struct Definition {
  const Graph& graph;
  const Operation& node;
  FieldStore& store;
  std::vector<FieldPtr> inputs;  // null where one is left out
  std::vector<FieldPtr>
      results;  // with shapes and types, but as yet no elements; null where one is not wanted

  FieldPtr optional_input(size_t position) const {
    return position < inputs.size() ? inputs[position] : nullptr;
  }
  FieldPtr input(size_t position) const;
  bool has_data(size_t position) const { return graph[node.input(position)].data != nullptr; }
  // Of an input that has some.
  LiteralPtr data(size_t position) const { return graph[node.input(position)].data(); }
  bool wants(size_t position) const;
  // Of the first result.
  const Shape& shape() const { return results.at(0)->shape; }
  DType dtype() const { return results.at(0)->dtype; }
  size_t axis() const { return static_cast<size_t>(node.integer("axis")); }

  // Of the inputs from `first` on.
  void require_one_type(size_t first = 0) const;
  // It is an error if `is_fault` holds for any element of the field.
  void forbid(const FieldPtr& field, const std::function<Expr(const Expr&)>& is_fault,
              const std::string& problem) const;
  // Asserts that the integers are in range, and gives them as int32 or int64. `what` is as in "a length".
  FieldPtr checked(FieldPtr integers, const Bounds& valid, std::string_view what) const;
  // The same for indices, which it gives as those of the IR. A negative one counts from the end. Where
  // the extent may be 0, `infer` must ask that there are then no indices.
  Field::Element checked_rows(const FieldPtr& rows, const Dim& extent,
                              std::string_view what = "an index") const;
  // The same where the last axis holds indices into the first of these extents. That axis is not given.
  std::function<Indices(const Indices&)> checked_tuples(const FieldPtr& tuples, const Shape& extents) const;

  // The result of a Compute of `ops`, whose arguments are converted to the types that it takes.
  FieldPtr run(const Compute& compute, std::vector<FieldPtr> arguments, Shape shape) const;

  // What has been calculated is cast to the result's type. What has only been moved has that type already.
  void yield(Field::Element at, size_t position = 0) const;
  void yield(const FieldPtr& field, size_t position = 0) const;
  void yield_moved(Field::Element at, size_t position = 0) const;
};

// What Definition::results are before the node is defined.
std::vector<FieldPtr> blank_results(const Graph& graph, const Operation& node);

}  // namespace autotune::graph
