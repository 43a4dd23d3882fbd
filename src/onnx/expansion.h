// What an operator's `expand` works with: it writes the node as nodes of other operators, so that the
// products and normalisations among them become tasks like any others.
//
// The node is in normal form and has its shapes. Its parts are written for the newest opset. Identity nodes
// fence them in, so that the tasks around the node have the same keys as if it were one opaque step, unless
// its row says otherwise. A form of the operator that cannot be expanded gets an InputError.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "onnx/graph.h"
#include "onnx/size_checks.h"

namespace autotune::graph {

class GraphBuilder;

inline void require_real(ElementType type) {
  require(is_real(type), "it is not defined for {}", name_of(type));
}

class Expansion : public SizeChecks {
 public:
  using Attributes = decltype(Operation::attributes);
  using Ids = std::vector<ValueId>;

  Expansion(GraphBuilder& builder, const Operation& node, bool is_fenced);

  bool has(size_t position) const { return node.input(position) != kAbsent; }
  // Throws InputError if it is absent.
  ValueId input(size_t position);
  ValueId optional_input(size_t position) { return has(position) ? input(position) : kAbsent; }
  bool wants(size_t position) const { return node.output(position) != kAbsent; }

  // As far as it has been built.
  const Graph& graph() const;
  // Valid until the next value is added.
  const Value& operator[](ValueId id) const;
  Shape shape(ValueId id) const { return (*this)[id].shape.value(); }
  ElementType type(ValueId id) const { return (*this)[id].type; }

  // A part with one output, or with so many. `op` may begin with a domain.
  ValueId apply(std::string_view op, Ids inputs, Attributes attributes = {});
  Ids apply_many(std::string_view op, Ids inputs, size_t outputs, Attributes attributes = {});

  ValueId constant(Literal data);
  // A constant that is made only if it is needed, and counts among those that the model calculates. Its
  // shape is fixed.
  ValueId calculated(const Shape& shape, ElementType type, std::function<Reals()> elements);
  ValueId ints(const Ints& values) { return constant(Literal::of_ints(values, {std::ssize(values)})); }
  // int64s that may follow from sizes: a list, and one with no axes.
  ValueId dims(const Dims& values);
  ValueId dim(const Dim& value);
  ValueId scalar(double number, ElementType type) { return constant(Literal::of_reals({number}, {}, type)); }
  ValueId filled(double number, ElementType type, const Shape& shape) {
    return apply("Expand", {scalar(number, type), dims(shape)});
  }

  // Each of these returns `x` itself if it would change nothing. A 0 in a shape is an extent.
  ValueId reshape(ValueId x, const Shape& shape);
  ValueId transpose(ValueId x, const Ints& perm);
  ValueId slice(ValueId x, int64_t axis, const Dim& begin, const Dim& end);
  ValueId cast(ValueId x, ElementType type);
  // A 16-bit float as a float32.
  ValueId widened(ValueId x) { return cast(x, arithmetic_type(type(x).dtype())); }

  // The same integers, of which it is an error if one is out of range. `what` is as in "a length".
  ValueId within(ValueId x, const Dim& least, const Dim& most, const std::string& what);

  // It has the shape that `infer` gave that output, and is cast to its type. One that is not wanted is
  // ignored.
  void yield(ValueId result, size_t position = 0);
  // For the builder, once all are yielded.
  void finish();

  const Operation& node;
  int64_t repeat = 1;  // of the parts that are added from now on

 private:
  void add(std::string_view op, Ids inputs, Ids outputs, Attributes attributes);

  GraphBuilder& builder_;
  bool is_fenced_;
  std::map<ValueId, ValueId> fenced_;
  Ids results_;
};

}  // namespace autotune::graph
