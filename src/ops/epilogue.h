// The element-wise steps that follow an operator in the same kernel. One table defines them all.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/compute.h"
#include "ops/operands.h"

namespace autotune {

// A tensor that a step reads besides the result so far.
struct EpilogueOperand {
  enum class Extent : uint8_t {
    kOne,         // a constant with one element
    kPerChannel,  // a constant with one value for each output channel or column
    kPerElement,  // an input shaped like the output
  };
  enum class Element : uint8_t {
    kValue,      // what the step calculates in; the task's type, if that is a float
    kScale,      // float32
    kQuantized,  // the step's dtype
  };

  Extent extent = Extent::kOne;
  Element element = Element::kValue;
  std::string_view suffix;  // its name is the step's and this
};

struct EpilogueKind {
  struct Parameter {
    std::string_view name;
    double fallback = 0;
  };
  // Its operands, if the step has any, or else its parameters.
  using Arguments = std::span<const Expr>;

  std::string_view name;
  Expr (*apply)(const Expr& value, Arguments arguments) = nullptr;
  std::vector<Parameter> parameters;
  std::vector<EpilogueOperand> operands;
  // A step that does neither calculates in floats, but for a bias on int32 sums.
  bool dequantizes = false;
  bool quantizes = false;
};

std::span<const EpilogueKind> epilogue_kinds();

struct EpilogueStep {
  const EpilogueKind* kind = nullptr;
  std::vector<double> parameters;  // one for each of the kind's
  DType dtype = DType::kUInt8;     // of its quantised values and zero points

  // Of its result, given that of the value before it.
  DType type_after(DType before) const;
};

using Epilogue = std::vector<EpilogueStep>;

// Ends an operator: adds the epilogue's operands, then `output`, then `stage`, whose tail gains the epilogue.
// `output` comes with the type of the operator's own result, and takes that of the last step.
void add_output_stage(Compute& compute, Stage stage, const Epilogue& epilogue, Tensor output,
                      const Channel& channel);

}  // namespace autotune
