// The small language of constraints, launch sizes and lists of knob values.
//
// It means what Python would, but it can only calculate: no import, no unbounded loop. A tuple is a list, and
// an integer past 64 bits becomes a float.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/json.h"

namespace autotune {

class Formula {
 public:
  // The values of the variables, in the order of their names.
  using Values = std::span<const Json* const>;

  // `constants` is an object of further names. Throws InputError, with a caret under the mistake.
  Formula(const std::string& text, const std::vector<std::string>& variables, const Json& constants = {});

  // Throws InputError for such things as a division by zero.
  Json evaluate(Values values = {}) const;
  // A formula that cannot be evaluated does not hold.
  bool holds(Values values) const;
  // Also throws if the result is no whole number.
  int64_t whole_number(Values values = {}) const;

  // Alike for all spellings.
  const std::string& text() const { return text_; }
  // Positions among the variables, each once.
  const std::vector<size_t>& uses() const { return uses_; }

 private:
  struct Term;
  class Compiler;
  class Evaluator;

  std::string source_;
  std::string text_;
  std::vector<size_t> uses_;
  std::shared_ptr<const Term> root_;
};

// While it lives, all the formulas that this thread evaluates share a limit on their work, past which they
// throw InputError. Each one is cheap enough, but a short file can hold thousands, or have one tried a
// million times.
class FormulaBudget {
 public:
  FormulaBudget();
  FormulaBudget(const FormulaBudget&) = delete;
  FormulaBudget& operator=(const FormulaBudget&) = delete;
  ~FormulaBudget();

 private:
  std::optional<int64_t> outer_;
};

}  // namespace autotune
