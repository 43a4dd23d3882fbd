// A model as a list of Computes over flat arrays, with no trace of ONNX and no word yet of a target.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/compute.h"
#include "onnx/element_type.h"
#include "task/task.h"

namespace autotune::model {

using Shape = Dims;
using ArrayId = int;
inline constexpr ArrayId kNoArray = -1;

struct Array {
  std::string name;
  Dim elements;
  DType dtype = DType::kFloat32;
  Role role = Role::kTemporary;             // or an input, a constant or an output
  std::shared_ptr<const std::string> data;  // of a constant

  Dim bytes() const { return elements * size_of(dtype); }
};

struct Step {
  std::string name;  // of a node
  Compute compute;
  // By tensor; kNoArray for the Compute's own temporaries. A tensor with no placement is its whole array,
  // flat.
  std::vector<ArrayId> arrays;
  // That whose record tunes it. Without one it is glue: element-wise work or a copy that no task took in.
  std::shared_ptr<const Task> task;

  // Its result is rounded to whole numbers or compared, where an error in the last place shows.
  bool needs_plain_sums = false;
  // A convolution with so many weights of zero that Winograd's guard would calculate its tiles again.
  bool is_pruned = false;
  // On sizes. Where it is false, as in the branch of an If that is not taken, a call leaves the step out.
  Expr condition = Expr::boolean(true);

  bool admits_fast_algorithms() const { return !needs_plain_sums && !is_pruned; }
  TensorId output() const { return compute.stages.back().output; }
  // Then that is its one stage, and its output has no placement. It changes what earlier steps have written.
  bool is_update() const { return compute.stages.back().is_update(); }
  // One stage with no reduction and no tail, whose loads are flat.
  bool is_elementwise_glue() const;
  // The load, if the step does nothing but move its elements.
  std::optional<Expr> source_of_copy() const;
};

// Equal for steps that run the same code on whatever arrays.
uint64_t signature_of(const Step& step);

// From loads that name arrays to loads of the step's flat tensors, which it gains as needed.
Expr adopt_arrays(Step& step, const std::vector<Array>& arrays, const Expr& expr);

// Roughly in instructions. The compiler takes four times as long over a formula twice as long, so a chain of
// element-wise operators is cut into kernels of about this length.
inline constexpr int kLongestFormula = 128;
int length_of(const Expr& formula);

// What a caller gives or gets: a dense array in the model's own order.
struct Port {
  std::string name;
  Shape shape;
  DType dtype = DType::kFloat32;  // of the array, so uint8 for a narrow type
  ArrayId array = kNoArray;
  std::optional<graph::ElementType> narrow_type;  // then the array holds its codes, packed
  // Of an input that picks among so many rows: with all of its elements, and with any.
  // Where the rows' number varies, the first is for the most of them and the second for the fewest.
  std::optional<int64_t> index_limit;
  std::optional<int64_t> safe_index_limit;
  int64_t least_index = INT64_MIN;  // goes with `index_limit`

  graph::ElementType type() const { return narrow_type.value_or(dtype); }
  Shape array_shape() const;
  Dim elements() const { return product_of(array_shape()); }
  Dim bytes() const { return elements() * size_of(dtype); }
};

// A check on a call's data, such as that an index is in range. Where it fails, the outputs mean nothing.
struct Assertion {
  ArrayId array =
      kNoArray;  // one int32 of Role::kOutput, but no port: every call sets it, to 0 if all is well
  std::string message;
};

// What a call's sizes must satisfy, besides their ranges.
struct SizeRule {
  Expr holds;
  std::string message;
};

// A size that is no extent, but the one element of an input of integers or bools.
struct ScalarSize {
  std::string size;
  size_t input = 0;  // among the model's
};

// An output that is the next call's input (state.h). Their ports name one array, of Role::kInput.
struct State {
  size_t input = 0;  // among the model's
  size_t output = 0;
  Shape capacity;  // both lie in the corner of a dense array of this shape. An axis that grows is fixed
};

struct Model {
  OpenSizes sizes;  // none if all shapes are fixed
  TypicalSizes typical;
  std::vector<SizeRule> rules;
  std::vector<ScalarSize> scalar_sizes;
  std::vector<Array> arrays;
  std::vector<Step> steps;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<State> states;
  std::vector<Assertion> assertions;
  Workload workload;  // as `extract` finds it
  std::vector<std::string> notes;
};

}  // namespace autotune::model
