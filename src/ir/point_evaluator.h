// Interprets expressions at a batch of points at once.
//
// The batch axes differ from point to point. The stepped axes are the same for all and move like an
// odometer; a step computes again only what depends on the axes that it moved.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "ir/reference.h"

namespace autotune {

// An integer value has all its 64 bits. Anything else, an index or a bool too, is a float64.
union Cell {
  double number = 0;
  int64_t integer;
};

inline bool is_held_as_integer(const Expr& expr) { return !expr->is_index() && is_integer(expr->dtype()); }
Cell cell_of(const Expr& constant);

// totals[i] = totals[i] combined with terms[i], in `dtype`.
void accumulate(Reduction reduction, DType dtype, Cell* totals, const Cell* terms, int count);

class PointEvaluator {
 public:
  static constexpr int kBatch = 256;
  using Slot = size_t;

  PointEvaluator(const Compute& compute, const TensorValues& values, std::vector<Axis> batch_axes,
                 std::vector<Axis> stepped_axes, Arithmetic arithmetic = {});

  Slot add(const Expr& expr);

  // Takes the points from `first` on, in row-major order, and says how many there are.
  int start_batch(int64_t first);
  void set_reduced(std::span<const Cell> values);
  // Moves the stepped axes to this row-major position, and brings every slot up to date.
  void step_to(int64_t position);

  const Cell* operator[](Slot slot) const { return slots_[slot].data(); }

 private:
  struct Instruction {
    Expr expr;
    std::vector<Slot> args;
    Slot result = 0;
    double factor = 0;  // for a term of an affine sum: result = args[0] + factor * args[1]
    double error = 0;   // relative
  };

  Slot new_slot(size_t level);
  Slot emit(Instruction instruction);
  Slot add_affine(const Expr& sum);
  void execute(const Instruction& instruction);
  void execute_load(const Instruction& instruction);
  void round_to_float32(const Instruction& instruction);

  const Compute& compute_;
  const TensorValues& values_;
  std::vector<Axis> batch_axes_;
  std::vector<Axis> stepped_axes_;
  Arithmetic arithmetic_;
  unsigned approximate_functions_ = 0;
  std::vector<int64_t> odometer_;
  std::unordered_map<uint64_t, Slot> known_;
  std::vector<std::vector<Cell>> slots_;  // the batch axes, the stepped axes, reduced(), the rest
  std::vector<size_t> levels_;            // of a slot: 1 + the innermost stepped axis that it needs
  std::vector<std::vector<Instruction>> instructions_;  // by level
  int count_ = 0;
  bool fresh_batch_ = true;
};

}  // namespace autotune
