// The open dimensions of a model's inputs: what the flags make of each, and which follow from the others.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "onnx/import.h"
#include "onnx/open_sizes.h"

namespace autotune::graph {

// A dimension is known by its label: the model's name for it, or else INPUT_AXIS.
class InputSizes {
 public:
  bool has(const std::string& label) const { return dims_.contains(label); }
  const Dim& operator[](const std::string& label) const { return dims_.at(label); }
  const std::map<std::string, Dim>& dims() const { return dims_; }
  const std::vector<SizeRule>& rules() const { return rules_; }
  const std::vector<std::string>& notes() const { return notes_; }
  // With formulas in place of the sizes that have turned out to follow from others.
  Shape resolved(Shape shape) const;

  Dim bind(const std::string& label, const ExtentRange& range);
  // One that has no flag. It is a size with a wide range for now, to find out what the model ties it to.
  void leave_unbound(const std::string& label, std::optional<int64_t> fallback = {});

  // Replaces the sizes that these equalities give, and says whether there were any. Of two that are equal,
  // the earlier in `order` stays.
  bool tie(const std::vector<Equality>& equalities, const OpenSizes& order);
  // Gives those that are still unbound the formula in their name or their fallback, or else forgets
  // them. Says whether there were any.
  bool settle_unbound();

 private:
  struct Unbound {
    std::string label;
    OpenSize size;
    std::optional<int64_t> fallback;
  };

  bool tie_unbound(const Equality& equality);
  bool tie_ranged(const Equality& equality, const OpenSizes& order);
  bool mentions_unbound(const Dim& formula) const;
  void replace(const OpenSize& size, const Dim& formula);
  void note_formula(const std::string& label, const Dim& formula);

  std::map<std::string, Dim> dims_;
  OpenSizes made_;
  std::vector<Unbound> unbound_;
  std::map<std::string, Dim> replaced_;  // by the name of a size
  std::vector<SizeRule> rules_;
  std::vector<std::string> notes_;
};

}  // namespace autotune::graph
