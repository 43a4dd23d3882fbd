// What the expansions of all the attention operators share.
//
// Queries, keys and values are "by heads": [batch, heads, length, head size].
#pragma once

#include <optional>

#include "onnx/expansion.h"
#include "onnx/inference.h"

namespace autotune::graph {

// So that the sum of two positions is an int32.
inline constexpr int64_t kMostPositions = 1 << 29;

// The keys that a query sees, by their positions.
struct KeyWindow {
  ValueId offset = kAbsent;     // the position of the first query, or else 0: one int32, or one for each row
  ValueId length = kAbsent;     // of the keys that are no padding: likewise
  std::optional<int64_t> left;  // the most keys before the query's own
  std::optional<int64_t> right;
  // The scores of the others get minus infinity added, so a NaN stays. Otherwise they are replaced by it.
  bool is_added = false;
};

struct AttentionSpec {
  ValueId query = kAbsent;
  ValueId key = kAbsent;  // each head serves a run of the query's heads
  ValueId value = kAbsent;
  double scale = 1;
  double softcap = 0;
  ValueId bias = kAbsent;  // broadcasts to the scores
  KeyWindow window;
  bool zeroes_masked_rows = false;  // or else a query that sees no key yields NaN
  ValueId sinks = kAbsent;          // for each head, the score of one more key, whose value is 0
  std::optional<ElementType> softmax_type;
};

// All but the output are [batch, heads, queries, keys].
struct Attended {
  ValueId products = kAbsent;  // scaled
  ValueId capped = kAbsent;
  ValueId masked = kAbsent;
  ValueId weights = kAbsent;
  ValueId output = kAbsent;  // by heads
};

Attended attend(Expansion& op, const AttentionSpec& spec);

// The heads of `rows` that share a matrix become one taller matrix, so that it is not copied for each.
ValueId grouped_product(Expansion& op, ValueId rows, ValueId matrices, double scale);

// From [batch, length, features] to heads, and back.
Dims dims_by_heads(const Dims& shape, int64_t heads);
ValueId split_heads(Expansion& op, ValueId x, int64_t heads);
ValueId join_heads(Expansion& op, ValueId x);

// The rows of input `past`, if it is there, and then those of `x`.
ValueId after_past(Expansion& op, size_t past, ValueId x);

// Turns the first pairs of each head. `cos` and `sin` are [batch or 1, length, pairs].
ValueId rotate_pairs(Expansion& op, ValueId x, ValueId cos, ValueId sin, bool interleaved);

// As an int32.
ValueId position_value(Expansion& op, const Dim& position);
// The int32s from 0 up to `count`.
ValueId positions_below(Expansion& op, const Dim& count);

// These refuse an input of another shape or type: at once, or in the calls in which it has that shape.
ValueId input_of_shape(Expansion& op, size_t position, const Shape& shape);
ValueId input_of_rank(Expansion& op, size_t position, size_t rank);
ValueId integer_input(Expansion& op, size_t position);

// For ONNX Runtime's operators, where a `scale` of 0 stands for the default.
double scale_or_default(const Operation& node, const Dim& head_size);
// Their `attention_bias`, widened, or kAbsent. `scores` is the shape that it is added to.
ValueId attention_bias_input(Expansion& op, size_t position, const Shape& scores);

}  // namespace autotune::graph
