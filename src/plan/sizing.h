// How a plan follows the sizes of a call: a table of formulas, which the runtime works out from top to bottom
// before it launches anything. A plan of fixed shapes has no sizes and no formulas.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "support/dtype.h"

namespace autotune {

// A row of the table. The first rows are the sizes, in their order.
using FormulaId = int32_t;

// A condition is 1 or 0. runtime/tables.h has these in the same order.
enum class FormulaOp : uint8_t {
  kSize,
  kNumber,       // c
  kAddScaled,    // a + b * c, of which c is a number
  kProduct,      // a * b
  kQuotient,     // a by b, rounded down; b counts as 1 where it is less
  kModulo,       // likewise
  kMin,          // of a and b
  kMax,          // likewise
  kNonNegative,  // a >= 0
  kSelect,       // a ? b : c
};

// Its operands are earlier rows. One that it does not use is 0.
struct FormulaRow {
  FormulaOp op = FormulaOp::kSize;
  FormulaId a = 0;
  FormulaId b = 0;
  int64_t c = 0;

  static auto fields(auto& f) { return std::tie(f.op, f.a, f.b, f.c); }
};

struct CallSize {
  std::string name;
  int64_t least = 0;
  int64_t most = 0;
  std::string origin;  // for messages, such as "axis 1 of 'input_ids'"; it may be empty
  // The position of the input, one integer or bool, whose value it is. Otherwise the caller gives it.
  std::optional<int32_t> input;
  DType dtype = DType::kInt64;  // of that

  static auto fields(auto& s) { return std::tie(s.name, s.least, s.most, s.origin, s.input, s.dtype); }
};

struct CallRule {
  FormulaId holds = 0;
  std::string message;

  static auto fields(auto& r) { return std::tie(r.holds, r.message); }
};

struct Sizing {
  std::vector<CallSize> sizes;
  std::vector<FormulaRow> formulas;
  std::vector<CallRule> rules;
  std::optional<int32_t> buffer;  // from which kernels read the sizes, as int64s

  static auto fields(auto& s) { return std::tie(s.sizes, s.formulas, s.rules, s.buffer); }
};

}  // namespace autotune
