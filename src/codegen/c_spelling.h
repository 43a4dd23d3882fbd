// Types, constants and operations on scalars, as CUDA and OpenCL spell them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "codegen/dialect.h"
#include "ir/dot.h"
#include "ir/expr.h"

namespace autotune {

class CSpelling {
 public:
  explicit CSpelling(const Dialect& dialect) : d_(dialect) {}

  std::string stored_type(DType dtype);
  // Of one lane.
  std::string scalar_type(const Expr& expr);
  std::string constant(const Expr& expr);
  // `args` are the spellings of its arguments. It may repeat them.
  std::string operation(const Expr& expr, const std::vector<std::string>& args);
  // From an element in memory to a value, and back.
  std::string decoded(DType dtype, const std::string& element);
  std::string encoded(DType dtype, const std::string& value);
  // `sum` plus the dot product of two words of bytes.
  std::string dot(const DotInstruction& row, const std::string& left, const std::string& right,
                  const std::string& sum);
  // Of float32s, rounded correctly even where `/` is not, if it is in the range that a kQuantize can tell
  // apart.
  std::string exact_quotient(const std::string& dividend, const std::string& divisor);
  // A call of a function of inline_ptx.h. Its name may end with template arguments.
  std::string inline_ptx(const std::string& name, const std::vector<std::string>& args);

  // What all that has been spelled needs in front of the kernel.
  std::string preamble() const;

 private:
  std::string wrapping(const Expr& expr, const std::vector<std::string>& args, const char* sign);
  std::string reinterpreted(const Expr& expr, const std::string& argument);
  std::string quantized(DType dtype, const std::vector<std::string>& args);
  std::string function(Function which, DType dtype, const std::string& argument);

  const Dialect& d_;
  std::set<DType> types_;
  std::set<std::string> helpers_;
};

// Whether an index needs 64 bits.
bool is_wide(const Expr& index);

}  // namespace autotune
