// The table of ONNX's operators: one row for each, which is all that we know of it.
//
// Rows are written for the newest opset only (upgrade.h), and come in one file for each family.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/definition.h"
#include "onnx/expansion.h"
#include "onnx/inference.h"
#include "ops/reduction.h"

namespace autotune::graph {

// The attribute by which a node knows of SourceModel::reads_as_onnx_runtime. No file can give it.
inline constexpr const char* kAsOnnxRuntime = "as_onnx_runtime";

// The types of a first input for which a definition holds.
enum class Takes : uint8_t { kAny, kNumbers, kFloats, kIntegers, kBools };

struct OperatorRow {
  using Infer = std::function<void(Inference&)>;
  using Define = std::function<void(const Definition&)>;
  using Expand = std::function<void(Expansion&)>;

  std::string_view op;  // with its domain, unless that is ONNX's own: "com.microsoft.BiasGelu"
  // All that it may have, with the values of those that are modes: "blocksize mode=DCR|CRD".
  std::string attributes;
  Infer infer;    // empty for one that is gone from a Graph (see graph.h)
  Define define;  // empty for one whose shapes alone we know
  Takes takes = Takes::kAny;
  bool random = false;  // or for another reason, its outputs are never constant
  Expand expand;        // in place of `define`, for one that is made of other operators
  // For a row that has both: whether this node is to be expanded.
  std::function<bool(const Graph&, const Operation&)> is_worth_expanding;
  bool is_fenced = true;  // or else its parts fuse with their neighbours
};
using OperatorRows = std::vector<OperatorRow>;

OperatorRow expanded(std::string_view op, std::string attributes, OperatorRow::Infer infer,
                     OperatorRow::Expand expand);
// Without a fence, for an operator that has one output.
OperatorRow expanded_openly(std::string_view op, std::string attributes, OperatorRow::Infer infer,
                            OperatorRow::Expand expand);

// Null for an unknown operator. Those of the domain "autotune" are known only as parts of an expansion.
const OperatorRow* row_for(const Operation& node);

// Those that a file may name and a compiled model can calculate, with their domains, in no order.
std::vector<std::string_view> runnable_operators();

// Throws InputError for an attribute or a mode that the row does not know.
void check_attribute(const OperatorRow& row, const std::string& name, const Attribute& value);

bool has_definition(const Operation& node);
// For a node that has one. It gives each result that is not empty its elements.
void define(const Definition& op);

OperatorRows elementwise_operators();
OperatorRows quantization_operators();
OperatorRows packed_operators();
OperatorRows activation_operators();
OperatorRows reshape_operators();
OperatorRows layout_operators();
OperatorRows resize_operators();
OperatorRows indexing_operators();
OperatorRows window_operators();
OperatorRows reduction_operators();
OperatorRows normalization_operators();
OperatorRows product_operators();
OperatorRows block_operators();
OperatorRows integer_operators();
OperatorRows qlinear_operators();
OperatorRows trigonometric_operators();
OperatorRows bitwise_operators();
OperatorRows pattern_operators();
OperatorRows scan_operators();
OperatorRows scatter_operators();
OperatorRows sorting_operators();
OperatorRows sampling_operators();
OperatorRows region_operators();
OperatorRows lp_operators();
OperatorRows signal_operators();
OperatorRows attention_operators();
OperatorRows transformer_operators();
OperatorRows multi_head_operators();
OperatorRows group_query_operators();
OperatorRows attention_part_operators();
OperatorRows recurrent_operators();
OperatorRows recurrence_operators();
OperatorRows expansion_operators();
OperatorRows formula_operators();

// As in NumPy. Throws InputError if they do not fit.
Dims matmul_shape(SizeChecks& op, const Dims& a, const Dims& b);
void define_matmul(const Definition& op);
// Of GatherElements and ScatterElements.
void infer_element_indices(Inference& op);
// A scatter, whose shapes are those of a window.
void define_max_unpool(const Definition& op);

// For the definitions that reduce. The axes become ones, and may be empty.
FieldPtr reduce_axes(const Definition& op, ReduceKind kind, FieldPtr x, const Ints& axes);
// Of the first or the last maximum or minimum. The axis becomes a one. A NaN is the extreme, as in NumPy.
FieldPtr position_of_extreme(const Definition& op, ReduceKind kind, const FieldPtr& x, int64_t axis,
                             bool last);

}  // namespace autotune::graph
