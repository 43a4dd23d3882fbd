// A model as one flat list of nodes with known shapes, free of protobuf and of opset versions.
//
// Every node means what the newest opset says, and these rules leave one way to spell it.
//
// Gone: Constant, the file's Identity, Dropout, Shape, Size, a Cast to the same type, calls of local
// functions and decided Ifs (both inlined), and nodes that no output needs. A node whose inputs are all
// constant is folded; if its data is large or missing, or its operator has no definition, it stays and its
// outputs are flagged constant (a transposed or dequantised weight, say). Upsample is Resize, Scatter is
// ScatterElements, CastLike is Cast, and ConstantOfShape a lazy constant (or an Expand). Old Softmax,
// LogSoftmax and Hardmax, where flattening matters, and opset 6's `broadcast` get explicit Reshape nodes, so
// all broadcasting is NumPy's. So does PRelu's slope in opset 6. An operator whose row expands it is gone
// too, and Identity nodes fence in its parts (expansion.h). Quantised nodes are as integer_forms.h says.
//
// Attributes: `axis` and `axes` are never negative. Whatever decides a shape is an attribute, whether the
// file had it as one or as an input, and is then no longer among the inputs. These are always present:
//
//   Conv, ConvTranspose,   kernel_shape, strides, dilations, pads (the begins, then the ends); never
//   quantised ones, pools  auto_pad or output_shape. Convolutions: group. ConvTranspose: output_padding.
//                          Pools: ceil_mode (opset 22's rule); AveragePool: count_include_pad
//   Gemm                   alpha, beta, transA, transB. A may have any number of axes; B has two
//   Reduce*                axes (sorted; empty means that no axis is reduced), keepdims
//   Softmax, LogSoftmax, Hardmax, LayerNormalization, RMSNormalization, Concat, Gather*, ArgMax...   axis
//   *Normalization         epsilon. GroupNormalization: num_groups; scale and bias are per channel
//   LRN                    size, alpha, beta, bias
//   LeakyRelu, Elu, Celu, Selu, ThresholdedRelu, HardSigmoid, Swish, Gelu   alpha, beta, gamma, approximate
//   (De)QuantizeLinear     axis and block_size, unless it has only one scale. com.microsoft's are ONNX's own
//   Transpose              perm
//   Slice (1 input)        starts, steps: one for each axis, within range; the output gives the counts
//   Split (1 input)        axis; the outputs' shapes give the sizes
//   Pad (data, [value])    mode, pads (for every axis: the begins, then the ends; may be negative)
//   Resize (1 input)       scales (every axis), roi, mode, coordinate_transformation_mode, nearest_mode
//                          (which may be opset 10's ceil_if_shrinking). A scale of 0 stands for the ratio
//                          of two extents, where that differs from call to call
//   TopK (1 input)         axis; the output's shape gives k
//   Reshape, Flatten, Squeeze, Unsqueeze, Expand, Tile (1 input)   nothing but the output's shape
//
// Clip is (x, [min], [max]). Other attributes are as in the file. The exception to all this is a node
// marked `dynamic`, or one with an input or output of unknown shape: it keeps the newest opset's inputs and
// has no defaults filled in.
//
// Sizes that vary: an extent may be a formula of Graph::sizes, and so may `starts` and `pads`. Two extents
// that a node needs equal may be spelled differently, if one of Graph::rules makes them so. A small value
// that follows from sizes, such as a Shape, is the output of an autotune.Formulas node, which has no inputs.
// An If that the sizes or a scalar input decide is gone: the nodes of its branches have a `condition`, and
// each of its outputs is that of an autotune.Choose node, from the then-branch's result and the
// else-branch's.
//
// Control flow: the nodes of an undecided If's branches come first, marked with `branch`, then an If node
// whose inputs are the condition, the then-branch's results and the else-branch's. A Loop or Scan is a
// LoopInputs node (from the loop's inputs to the body's), the body's nodes with their `repeat`, and a Loop
// or Scan node whose inputs are the body's results.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "onnx/literal.h"

namespace autotune::graph {

using ValueId = int32_t;         // an index into Graph::values
constexpr ValueId kAbsent = -1;  // an optional input or output that is left out

using LiteralPtr = std::shared_ptr<const Literal>;

// Of the constants that a model calculates, beyond what its stored weights account for.
constexpr int64_t kMostCalculatedBytes = 1 << 30;

struct Operation;

struct Value {
  std::string name;
  ElementType type;
  std::optional<Shape> shape;  // wholly known, or not at all. Extents may be 0
  bool constant = false;       // the same in every run, even if its data is not at hand
  // Reads or makes the elements, so a weight costs nothing until then. Empty if the value is a node's
  // output or a graph's input, or if its data is missing or of a type that cannot be read.
  std::function<LiteralPtr()> data;
  // Of a weight of a narrow type: its bytes as the file has them (narrow_types.h). `data` unpacks them.
  std::function<Elements()> packed;
  std::string missing_file;  // the external file that should hold its data
  bool is_fill = false;      // `data` is calculated, so the file's size says nothing of its own
  // The elements of a small value that follows from sizes: row-major, of its type. It is not constant.
  std::shared_ptr<const std::vector<Expr>> formulas;
  // The node that made `data`, if that comes from a DequantizeLinear, so that its integers can be found.
  std::shared_ptr<const Operation> folded_from;

  // The element of a constant that has exactly one, if it is at hand.
  std::optional<double> scalar() const;
};

using Attribute = std::variant<int64_t, double, std::string, Ints, Reals, std::vector<std::string>, Dims>;
// Ints, or one integer, where there is no formula.
Attribute dims_attribute(const Dims& dims);
Attribute dim_attribute(const Dim& dim);

struct Operation {
  std::string op;
  std::string domain;  // empty for ONNX's own
  std::string name;    // never empty (an unnamed node takes its first output's); not always unique
  std::map<std::string, Attribute, std::less<>> attributes;
  std::vector<ValueId> inputs;   // may hold kAbsent, though not at the end
  std::vector<ValueId> outputs;  // likewise
  int64_t repeat = 1;            // runs in one run of the model: the product of the enclosing loops' trips
  std::string branch;    // within an undecided If: "NAME:then" or "NAME:else", joined by "/" if nested
  bool dynamic = false;  // its shape or its parameters depend on data
  std::string part_of;   // of a node that an expansion made: the file's operator, with its domain
  std::string refusal;   // of a node that could not be expanded: why
  Expr condition = Expr::boolean(true);  // on sizes: it must not run in a call where this is false

  std::string qualified_op() const { return domain.empty() ? op : domain + "." + op; }
  // What users know it as.
  std::string written_op() const { return part_of.empty() ? qualified_op() : part_of; }
  bool is(std::string_view standard_op) const { return domain.empty() && op == standard_op; }
  bool contracts() const;  // a convolution or a matrix product, in any of their guises
  bool reduces() const;    // one of those, or a pool, a reduction, a softmax or a normalisation
  // kAbsent beyond the end.
  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
  ValueId output(size_t index) const { return index < outputs.size() ? outputs[index] : kAbsent; }

  // Without a fallback, these throw InputError if the attribute is absent; all do if it is of another kind.
  bool has(std::string_view attribute) const { return attributes.contains(attribute); }
  int64_t integer(std::string_view attribute, std::optional<int64_t> fallback = {}) const;
  double real(std::string_view attribute, std::optional<double> fallback = {}) const;
  std::string text(std::string_view attribute, std::optional<std::string> fallback = {}) const;
  Ints ints(std::string_view attribute, std::optional<Ints> fallback = {}) const;
  Reals reals(std::string_view attribute, std::optional<Reals> fallback = {}) const;
  // These take numbers too, whereas `integer` and `ints` throw NeedsFixedSize for formulas.
  Dim dim(std::string_view attribute) const;
  Dims dims(std::string_view attribute) const;
};

// With nothing but its operator, which may begin with a domain.
Operation operation_named(std::string_view op);

// A size that depends on data, and on which the work of a convolution or matrix product depends.
struct DataSize {
  enum class Source : uint8_t {
    kFlag,        // --dim
    kUpperBound,  // the most that the model allows
    kGuess,       // the model sets no bound
  };
  std::string name;  // what --dim takes
  int64_t value = 0;
  Source source = Source::kUpperBound;
  std::string origin;  // "the boxes that NonMaxSuppression '/rpn/nms' keeps"
};

// An unknown operator, or a node whose shapes cannot be worked out and which so hides a reduction.
// It stays in Graph::nodes, as do the nodes after it that it leaves without shapes.
struct Skipped {
  std::string node;
  std::string op;  // with its domain, if it has one
  std::string reason;
};

// What the sizes of a call must satisfy.
struct SizeRule {
  Expr holds;
  std::string message;  // for when it does not: it names the node, the sizes and their ranges
};

// A size that is no extent, but the value of an input of one integer or bool.
struct ScalarSize {
  OpenSize size;
  size_t input = 0;  // its position among the inputs
};

struct Graph {
  std::string name;
  std::vector<Value> values;     // some may be unused
  std::vector<Operation> nodes;  // each after those that make its inputs
  std::vector<ValueId> inputs;   // without initializers and those that --value fixed
  std::vector<ValueId> outputs;
  std::vector<std::string> output_names;  // an output may be another's value, or an input or a constant

  // Each is the whole extent of some axis of an input, and they come in the order of those. Other axes may be
  // formulas of them.
  OpenSizes sizes;
  std::vector<ScalarSize> scalar_sizes;  // not among `sizes`
  std::vector<SizeRule> rules;
  TypicalSizes typical;
  std::vector<std::string> size_flags;  // that bound its open dimensions, whether the user's or a log's

  // Sentences for the user: defaulted batch sizes, undecided Ifs, missing weights. They repeat nothing of
  // the two lists below.
  std::vector<std::string> notes;
  std::vector<DataSize> data_sizes;
  std::vector<Skipped> skipped;

  const Value& operator[](ValueId id) const { return values.at(id); }
};

// Those that no output needs. A dynamic node stays even if only its shape was read, since that is not a fact.
void remove_dead_nodes(Graph& graph);

}  // namespace autotune::graph
