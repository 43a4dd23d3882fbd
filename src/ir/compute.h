// What to calculate, with no word of how: a few stages over dense row-major tensors.
//
// A stage is `output[indices] = tail(reduce(body))`, at every point of its spatial axes. The indices
// are expressions, so that a grouped convolution or a Winograd tile stays affine in its axes; no two
// points may name the same element, and a point whose indices are out of range stores nothing.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/dim.h"
#include "ir/math_mode.h"
#include "support/dtype.h"

namespace autotune {

enum class Role : uint8_t {
  kInput,
  kConstant,  // an input that is the same in every call
  kOutput,
  kTemporary,  // written and read within one call
  kDerived,    // made from constants, once, outside the timed call
  kScratch,    // a temporary of which each running work item has its own; shared memory on a GPU
};

// Where an argument's or an output's elements lie within a larger array, in elements.
struct Placement {
  Dim offset;
  Dims strides;
  Dim elements;  // of the whole array

  Expr offset_of(const std::vector<Expr>& indices) const;
};

struct Tensor {
  std::string name;
  Dims shape;
  Role role = Role::kInput;
  DType dtype = DType::kFloat32;
  std::optional<Placement> placement;  // in a whole model; the reference evaluator ignores it
  std::optional<Range> values;         // of integers: all its elements are promised to lie in it

  Dim elements() const { return product_of(shape); }
  Dim bytes() const { return elements() * size_of(dtype); }
  // Of integers narrower than 64 bits: the promised range, or else the type's.
  Range range() const;
  Dims strides() const;
  Expr offset(const std::vector<Expr>& indices) const;
  // True where every index is in range.
  Expr contains(const std::vector<Expr>& indices) const;
  bool is_argument() const { return role == Role::kInput || role == Role::kConstant; }
  bool is_constant() const { return role == Role::kConstant || role == Role::kDerived; }
};

// Counts from 0. Its name is unique in its stage, and is what configs call it.
struct Axis {
  std::string name;
  Dim extent = 1;

  Expr index() const { return counter(name, extent); }
};

Dim volume(const std::vector<Axis>& axes);
Dims extents_of(const std::vector<Axis>& axes);
std::vector<Expr> indices_of(const std::vector<Axis>& axes);
// The position in row-major order of a point of the axes, and the reverse.
Expr linearize(const std::vector<Expr>& indices, const std::vector<Axis>& axes);
std::vector<Expr> delinearize(const Expr& position, const std::vector<Axis>& axes);

// In a tail, the result of the reduction (or of the body, in a stage with no reduce axes).
Expr reduced(DType dtype = DType::kFloat32);
Expr apply_tail(const Expr& tail, const Expr& value);

// Another way to the same sum, which is quicker but not right for all data. A tile of points may take it if
// its least supply is no less than its greatest demand. Neither of those is ever NaN.
struct Shortcut {
  Expr supply;
  Expr demand;
  Expr body;        // of the same loads as the stage's
  Expr correction;  // added to the sum of those terms

  std::array<Expr*, 4> expressions() { return {&supply, &demand, &body, &correction}; }
};

struct Stage {
  TensorId output = 0;
  std::vector<Axis> spatial;
  std::vector<Expr> indices;
  std::vector<Axis> reduce;
  Reduction reduction = Reduction::kSum;
  Expr body;
  Expr tail = reduced();  // alone, that stands for a result of any type
  // With any of these it is an update: its Compute's only stage, with no reduce axes and no tail. At each
  // spatial point it stores once for each serial point, in order. Its indices may come from data, its body
  // may read its output, and what it does not store keeps its value. No element that one spatial point stores
  // is touched by another.
  std::vector<Axis> serial;
  std::optional<Shortcut> shortcut;

  bool is_update() const { return !serial.empty(); }

  DType dtype() const { return body->dtype(); }  // of the reduction

  // A sum of products of two loads.
  bool is_contraction() const;
  // Each once.
  std::vector<Expr> loads() const;
  // Puts `change(expr)` in place of each of its expressions, the indices too.
  void change_expressions(const std::function<Expr(const Expr&)>& change);
};

struct Compute {
  std::vector<Tensor> tensors;
  std::vector<Stage> stages;  // producers first; but for updates, one stage writes the whole of each tensor
  Math math = Math::kFloat32;

  TensorId add(Tensor tensor);
  // The element, in its tensor's type, or `fill` where an index is out of range or `when` is false.
  Expr at(TensorId tensor, const std::vector<Expr>& indices, const Expr& fill = structural_zero(),
          const Expr& when = Expr::boolean(true)) const;
};

}  // namespace autotune
