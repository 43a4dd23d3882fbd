// The two operands of an integer sum, with every element at one end of its range.
#pragma once

#include "ir/quantized_data.h"
#include "ir/reference.h"

namespace autotune {

enum class Extremes : uint8_t {
  kRuns,          // the first half of the rows or pixels are greatest, and the rest least
  kOppositeRuns,  // for operands too small to hold both ends
  kAlternating,   // along a window, in the patterns that Winograd's transforms magnify most
};

class ExtremeOperands {
 public:
  // The Compute has fixed shapes. It and the stage must outlive this.
  ExtremeOperands(const Compute& compute, const Stage& stage, std::vector<SummedOperand> operands);

  // Whether these would show anything that kRuns does not.
  bool needs(Extremes kind) const;
  // Sets the operands and their zero points.
  void fill(Extremes kind, TensorValues& arguments) const;
  // Sets the activations alone, in runs. It does nothing, and says so, unless the weights promise a range.
  bool fill_for_usual_weights(TensorValues& arguments) const;

 private:
  enum class Along : uint8_t { kOutputs, kWindow, kSum };

  std::vector<Along> dimensions_of(const Expr& load) const;
  int64_t count_along_outputs(const Expr& load) const;
  Elements activations(Extremes kind) const;
  Elements weights(const Expr& load, bool is_opposite) const;

  const Compute& compute_;
  const Stage& stage_;
  std::vector<SummedOperand> operands_;  // the activations, and then any weights
  std::vector<Axis> taps_;               // the reduce axes that slide over the activations
};

}  // namespace autotune
