// The element-wise steps that follow an operator in the same kernel. One table defines them all.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/compute.h"

namespace autotune {

// The tensor that a step reads besides the result so far.
enum class EpilogueOperand : uint8_t {
  kNone,
  kPerChannel,  // a constant with one value for each output channel or column
  kPerElement,  // an input shaped like the output
};

struct EpilogueKind {
  struct Parameter {
    std::string_view name;
    double fallback = 0;
  };
  // The operand, if the step has one, or else its parameters.
  using Arguments = std::span<const Expr>;

  std::string_view name;
  Expr (*apply)(const Expr& value, Arguments arguments) = nullptr;
  std::vector<Parameter> parameters;
  EpilogueOperand operand = EpilogueOperand::kNone;
};

std::span<const EpilogueKind> epilogue_kinds();

struct EpilogueStep {
  const EpilogueKind* kind = nullptr;
  std::vector<double> parameters;  // one for each of the kind's
};

using Epilogue = std::vector<EpilogueStep>;

// Which value of a per-channel operand a point of the output takes, and how many there are.
struct Channel {
  Expr index;
  Dim count = 1;
};

// Ends an operator: adds the epilogue's operands, then `output`, then `stage`, whose tail gains the epilogue.
void add_output_stage(Compute& compute, Stage stage, const Epilogue& epilogue, Tensor output,
                      const Channel& channel);

}  // namespace autotune
