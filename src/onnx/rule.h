// What we know of an operator: its outputs' shapes, its normal form (see graph.h), and how to fold it.
//
// Rules are written for the newest opset only (upgrade.h), and come in one table for each family.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "onnx/graph.h"
#include "onnx/sizes.h"
#include "support/error.h"

namespace autotune::graph {

// Thrown where a rule needs what is not known. The reason is empty if an earlier node is to blame.
struct Undecided {
  std::string reason;
};

// A node on its way through its rule. A node that breaks its operator's contract gets an InputError.
class Call {
 public:
  struct Result {
    Shape shape;
    ElementType type;
    TensorPtr data;  // if the rule itself has worked it out
  };

  Call(Node node, const Graph& graph, Sizes& sizes) : node(std::move(node)), graph_(graph), sizes_(sizes) {}

  bool has(size_t input) const { return node.input(input) != kAbsent; }
  const Value& value(size_t input) const;
  ElementType type(size_t input) const { return value(input).type; }
  // These throw Undecided for a shape that is unknown, or data that is not `known`.
  const Shape& shape(size_t input) const;
  const Shape& shape(size_t input, int64_t least_rank, int64_t most_rank = INT64_MAX) const;
  int64_t rank(size_t input) const { return std::ssize(shape(input)); }
  const Tensor& data(size_t input) const;
  Ints ints(size_t input) const { return data(input).integers(); }
  int64_t integer(size_t input) const;
  double real(size_t input) const;
  // Whether the input's data is at hand and small enough to look at.
  bool known(size_t input) const;
  // The second input less the first, if both are one and the same unknown number plus constants.
  std::optional<double> distance(size_t from, size_t to) const;

  void set(const std::string& attribute, Attribute value) { node.attributes[attribute] = std::move(value); }
  // Fill in the attribute's default, and return its value.
  int64_t settle_integer(const std::string& attribute, int64_t fallback);
  double settle_real(const std::string& attribute, double fallback);
  std::string settle_text(const std::string& attribute, const std::string& fallback);
  // The same for `axis`, which is made non-negative.
  int64_t settle_axis(std::optional<int64_t> fallback, int64_t rank);
  // Drops the inputs from `count` on, which have become attributes.
  void keep_inputs(size_t count);

  // The next output. Its type is the first input's unless given.
  void yield(Shape shape, std::optional<ElementType> type = {});
  void yield(Tensor data);
  // A size that depends on data; `what` is as in "the boxes kept by". Marks the node dynamic.
  int64_t data_size(const std::string& family, std::optional<int64_t> bound, std::string_view what);

  Node node;
  std::vector<Result> results;

 private:
  const Graph& graph_;
  Sizes& sizes_;
  int data_size_count_ = 0;
  mutable std::map<ValueId, TensorPtr> loaded_;
};

// Fills one output, given a node in normal form whose inputs are all known.
using Fold = std::function<void(const Call& call, size_t output, Tensor& result)>;

struct Rule {
  std::string_view op;
  std::function<void(Call&)> infer;
  Fold fold;            // may be empty
  bool random = false;  // its outputs are never constant
};

// Null for an unknown operator.
const Rule* rule_for(const Node& node);

std::vector<Rule> elementwise_rules();
std::vector<Rule> layout_rules();
std::vector<Rule> indexing_rules();
std::vector<Rule> window_rules();
std::vector<Rule> reduction_rules();

// What the rules share.

template <typename... Args>
void require(bool holds, fmt::format_string<Args...> complaint, Args&&... args) {
  if (!holds) throw InputError(fmt::format(complaint, std::forward<Args>(args)...));
}

// These throw InputError.
int64_t checked_sum(int64_t a, int64_t b);
int64_t checked_product(int64_t a, int64_t b);
int64_t positive_axis(int64_t axis, int64_t rank);
Ints positive_axes(Ints axes, int64_t rank);  // in the order given; none may repeat
Shape broadcast(const Shape& a, const Shape& b);

Ints all_axes(int64_t rank);
// The extents from `begin` up to `end`.
Shape part_of(const Shape& shape, int64_t begin, int64_t end = INT64_MAX);
Shape operator+(Shape front, const Shape& back);
void same_shape(Call& call);

// Row-major. Offsets broadcast: the shape may have fewer axes than the position, and extents of 1.
Ints position_of(int64_t offset, const Shape& shape);
int64_t offset_of(const Ints& position, const Shape& shape);

}  // namespace autotune::graph
