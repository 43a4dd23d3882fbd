// Test data for a Compute with quantised tensors.
//
// Integers fill their range. But scales, zero points and biases must suit each other, or an output would
// saturate or stay at one value, and hide any mistake. They are known by their places in the formulas: the
// mean and the deviation of each value are followed from the loads on, and each scale is chosen to fit.
#pragma once

#include <optional>
#include <vector>

#include "ir/compute.h"
#include "support/seeded.h"

namespace autotune {

bool quantizes(const Stage& stage);
// Whether it has a tensor of 8-bit or 16-bit integers, or quantises a value.
bool is_quantized(const Compute& compute);

enum class Sums : uint8_t {
  kUsual,
  kSmall,    // operands lie so near their zero points that a sum's last bit reaches the output
  kExtreme,  // scales and biases suit operands that the caller sets to the ends of their ranges
};

struct SummedOperand {
  Expr load;
  std::optional<TensorId> zero_point;
};

struct StageOperands {
  std::vector<SummedOperand> operands;  // the integer arguments that it sums
  Expr bias;                            // the load of any integer that it adds to the sum
};

struct QuantizedData {
  std::vector<std::optional<SeededData>> tensors;  // nothing for a float that needs no special data
  std::vector<StageOperands> stages;
};

QuantizedData quantized_data(const Compute& compute, Sums sums = Sums::kUsual);

// For an integer tensor: its whole range, or modest numbers if it is wide and promises none.
SeededData any_integers(const Tensor& tensor, TensorId id);

}  // namespace autotune
