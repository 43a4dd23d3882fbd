// A stage as the scheduler sees it: flat offsets, as few axes as will do, and each access summed up
// by its strides. Every scheduling decision is made from these, never from an operator's name.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "ir/compute.h"
#include "ir/traverse.h"

namespace autotune {

// The stride of an offset that is not affine in the axis.
inline constexpr int64_t kIrregular = std::numeric_limits<int64_t>::max();

inline constexpr int64_t kLineBytes = 64;  // of a CPU's caches

// Its numbers only steer choices. Where sizes vary they are those at the upper ends, and a stride that varies
// is never given as a short one.
struct Access {
  Expr load;
  Role role = Role::kInput;
  bool is_placed = false;  // within a model's array
  int element_bytes = 0;
  int64_t elements = 0;          // that the nest can reach
  std::vector<int64_t> strides;  // by axis
  std::vector<bool> guarded;     // by axis: the guard depends on it

  bool varies(size_t axis) const { return strides[axis] != 0 || guarded[axis]; }
  bool is_constant() const { return role == Role::kConstant || role == Role::kDerived; }
  double bytes() const { return static_cast<double>(elements) * element_bytes; }
};

// The terms of a chain of additions, from the left.
std::vector<Expr> summands_of(const Expr& sum);

// A stage whose loads and store have one index each.
struct FlatStage {
  std::string name;  // unique in the kernel
  std::vector<Axis> spatial;
  std::vector<Axis> reduce;
  Reduction reduction = Reduction::kSum;
  Expr body;
  Expr tail = reduced();
  Expr destination;  // the element that is stored, spelled as a load
  std::optional<Shortcut> shortcut;

  std::vector<Expr*> expressions();
  // The products that one step of the reduction adds.
  int64_t terms_of_step() const { return shortcut ? std::ssize(summands_of(body)) : 1; }
  DType dtype() const { return body->dtype(); }  // of the reduction
  Expr identity() const { return identity_of(reduction, dtype()); }
  // In another order, a product of floats could overflow or underflow.
  bool keeps_order() const { return reduction == Reduction::kProduct && is_float(dtype()); }
};

struct Nest : FlatStage {
  std::vector<Axis> axes;      // the spatial ones, then the reduce ones; none of extent one
  std::vector<bool> unrolled;  // by axis: it indexes a table, so each of its values needs its own code
  std::vector<Access> operands;
  std::vector<Access> tail_operands;
  Access result;
  std::vector<std::string> outer_variables;  // what it mentions beside its axes
  int body_operations = 0;                   // at one point
  int tail_operations = 0;
  bool has_inner_sums = false;      // a step forms a dot product of its own, and then scales it
  bool has_loose_products = false;  // each waits in a register for the instruction that adds it
  // If an extent varies: the nest at each of kUsualShares, for estimates.
  std::vector<Nest> samples;

  bool is_open() const { return !samples.empty(); }
  bool is_reduce_axis(size_t axis) const { return axis >= spatial.size(); }
  bool is_guarded(size_t axis) const;
};

// Its value with each size so far along its range, and at least 1. A fused block counts as whole.
int64_t sample_of(const Dim& dim, double share);

// The buffers that hold a Compute's tensors. Temporaries are padded against cache conflicts.
std::vector<Tensor> buffers_for(const Compute& compute);

// Roughly in instructions.
int operations_in(const Expr& expr);

// The stage of a call with the most arithmetic, which is the one that the knobs tile.
size_t main_stage(const Compute& compute);

// The axes' values at a row-major position, added to `bindings`.
void bind_position(Bindings& bindings, const std::vector<Axis>& axes, const Expr& position);

// An element of a buffer that the scheduler has added, which is never out of range.
Expr buffer_element(TensorId buffer, const Expr& offset, DType dtype);

Expr flat_loads(const Compute& compute, const Expr& expr);
FlatStage flatten(const Compute& compute, const Stage& stage);
Nest make_nest(FlatStage stage, const std::vector<Tensor>& buffers);

}  // namespace autotune
