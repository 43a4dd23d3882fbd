// Operators that users write in index notation, such as "C[i,j] += A[i,k] * B[k,j]".
//
// Each statement becomes one stage, whose axes are named after its indices. The arguments are the tensors
// that no statement defines, in the order of their first use, and then the epilogue's operands. A tensor that
// a later statement reads is a temporary, and the others are outputs.
#pragma once

#include <map>
#include <set>
#include <string>

#include "ops/epilogue.h"
#include "ops/flops.h"

namespace autotune {

using IndexExtents = std::map<std::string, Dim>;
using Shapes = std::map<std::string, Dims>;

// Names in `extents`, `shapes`, `constants`, `dtypes` and `value_ranges` that the text lacks are ignored.
struct NotationSpec {
  std::string text;
  IndexExtents extents;  // an index that has none takes that of a dimension in `shapes` where it stands alone
  std::map<std::string, Dim> sizes;  // the text may name them, unless an index has the name
  Shapes shapes;                     // an input that has none reaches from 0 to the largest index read
  std::set<std::string> constants;
  DType dtype = DType::kFloat32;              // of the results that are floats, and by default of the inputs
  std::map<std::string, DType> dtypes;        // of inputs; an integer one fits in int32
  std::map<std::string, Range> value_ranges;  // of integer inputs
  Epilogue epilogue;  // follows the last statement; per-channel operands follow its last index
};

struct Notation {
  Compute compute;
  Flops flops;
  std::set<std::string> tensors;
  // These three are alike for all the spellings of one operator.
  std::string text;
  IndexExtents extents;  // of every index
  Shapes shapes;         // only those that the extents do not imply
};

// Throws InputError, with the statement and a caret under the mistake.
Notation compile_notation(const NotationSpec& spec);

}  // namespace autotune
