// What a library's functions gain where sizes vary: a struct of the sizes, their ranges, and the arrays'
// shapes.
#pragma once

#include <string>
#include <vector>

#include "compile/size_formulas.h"
#include "support/json.h"

namespace autotune::exported {

// Of the sizes that a caller gives: the struct PREFIX_sizes. Empty if there are none.
std::string sizes_struct(const std::string& prefix, const Sizing& sizing);
// Its initialiser.
std::string sizes_literal(const Sizing& sizing, const SizeValues& values);
// The initialiser of their autotune_ranges, which a null name ends.
std::string ranges_literal(const Sizing& sizing);
// For a manifest.
Json sizes_json(const Sizing& sizing);

class SizeInterface {
 public:
  // It adds the formulas of the shapes to the plan, which must outlive it. Without an instance to hold the
  // reason for a refusal, there is a function that gives it.
  SizeInterface(std::string prefix, const OpenSizes& sizes, Plan& plan, bool has_instance);

  // A member of PREFIX_shapes.
  void add_shape(const std::string& member, const Dims& shape, DType dtype);

  bool takes_sizes() const;
  // Otherwise there is nothing to declare or to define.
  bool tells_shapes() const { return takes_sizes() || has_varying_shape_; }

  // These three are for a call: its parameter, the `sizes` of its at_call, and an example's argument. The
  // first and the last come between the two texts, or are empty.
  std::string parameter(const char* before, const char* after) const;
  std::string given() const { return takes_sizes() ? "(const int64_t*)sizes" : "NULL"; }
  std::string argument(const char* before, const char* after) const;

  std::string declarations() const;
  std::string functions(const std::string& plan_name) const;
  // Statements that define `sizes` and `shapes`.
  std::string example(const SizeValues& values) const;

 private:
  std::string filled(const char* text, const std::string& plan_name = "") const;

  std::string prefix_;
  const Sizing& sizing_;
  SizeFormulas formulas_;
  bool has_instance_;
  std::string members_;
  std::vector<FormulaId> rows_;  // of all their numbers, in order
  bool has_varying_shape_ = false;
};

}  // namespace autotune::exported
