// What an operator's `infer` works with: it gives a node its outputs' types and shapes, and its normal form
// (see graph.h). A node that breaks its operator's contract gets an InputError.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "onnx/graph.h"
#include "onnx/size_checks.h"
#include "onnx/sizes.h"

namespace autotune::graph {

// Thrown where `infer` needs what is not known. The reason is empty if an earlier node is to blame.
struct Undecided {
  std::string reason;
};

class Inference : public SizeChecks {
 public:
  struct Result {
    Shape shape;
    ElementType type;
    LiteralPtr data;              // if `infer` has had to work it out
    std::optional<Dims> extents;  // likewise, where its elements follow from sizes
  };

  Inference(Operation node, const Graph& graph, Sizes& sizes)
      : node(std::move(node)), graph_(graph), sizes_(sizes) {}

  bool has(size_t input) const { return node.input(input) != kAbsent; }
  const Value& value(size_t input) const;
  ElementType type(size_t input) const { return value(input).type; }
  // These throw Undecided for a shape that is unknown, or data that is not `known`; but NeedsFixedSize
  // for data that follows from sizes.
  Dims shape(size_t input) const;
  Dims shape(size_t input, int64_t least_rank, int64_t most_rank = INT64_MAX) const;
  int64_t rank(size_t input) const { return std::ssize(shape(input)); }
  const Literal& data(size_t input) const;
  Ints ints(size_t input) const { return data(input).integers(); }
  int64_t integer(size_t input) const;
  double real(size_t input) const;
  // Of an input that is `known` or whose elements are whole numbers that follow from sizes, in any type.
  Dims dims(size_t input) const;
  Dim dim(size_t input) const;
  // Whether it is `known` or follows from sizes, and so does not depend on data.
  bool has_dims(size_t input) const { return known(input) || value(input).formulas != nullptr; }
  // Whether the input's data is at hand and small enough to look at.
  bool known(size_t input) const;
  // What the file says of an output, if it leaves nothing open. It may be wrong.
  std::optional<Dims> stored_shape(size_t output) const;
  // The second input less the first, if both are one and the same unknown number plus constants.
  std::optional<double> distance(size_t from, size_t to) const;

  void set(const std::string& attribute, Attribute value) { node.attributes[attribute] = std::move(value); }
  void set_dims(const std::string& attribute, const Dims& dims) { set(attribute, dims_attribute(dims)); }
  void set_dim(const std::string& attribute, const Dim& dim) { set(attribute, dim_attribute(dim)); }
  // Fill in the attribute's default, and return its value.
  int64_t settle_integer(const std::string& attribute, int64_t fallback);
  double settle_real(const std::string& attribute, double fallback);
  std::string settle_text(const std::string& attribute, const std::string& fallback);
  // The same for `axis`, which is made non-negative.
  int64_t settle_axis(std::optional<int64_t> fallback, int64_t rank);
  // The type that an attribute gives by its number.
  ElementType type_named(std::string_view attribute, ElementType fallback) const;
  // Drops the inputs from `count` on, which have become attributes.
  void keep_inputs(size_t count);

  // The next output. Its type is the first input's unless given.
  void yield(const Dims& shape, std::optional<ElementType> type = {});
  // For the operators of which nothing remains but the first input and the output's shape.
  void yield_reshaped(const Dims& shape);
  void yield_constant(Literal data);
  // Of int64s, in a fixed shape.
  void yield_extents(const Dims& extents, const Shape& shape);
  // A size that depends on data; `what` is as in "the boxes kept by". Marks the node dynamic.
  Dim data_size(const std::string& family, const std::optional<Dim>& bound, std::string_view what);

  Operation node;
  std::vector<Result> results;

 private:
  const Graph& graph_;
  Sizes& sizes_;
  int data_size_count_ = 0;
  mutable std::map<ValueId, LiteralPtr> loaded_;
};

inline void same_shape(Inference& op) { op.yield(op.shape(0)); }

}  // namespace autotune::graph
