// The right side of a statement in index notation, as an expression: its indices, operators and functions.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "ops/notation.h"
#include "support/syntax.h"

namespace autotune {

// Whether a name that stands alone, and is no index, is a number such as `inf`.
bool is_named_number(std::string_view name);

// Arithmetic on integers is in int32. A float stays as it is.
Expr widened_integer(const Expr& value);

// Every method throws InputError, with a caret under the mistake.
class TermReader {
 public:
  // Gives the element that a subscript or a scalar's name stands for.
  using Load = std::function<Expr(const Syntax& element)>;

  // `extents` has every index. It, `sizes` and the source must outlive this.
  // Floats are of `dtype`, which is float32 or float64.
  TermReader(std::string_view source, const IndexExtents& extents, const std::map<std::string, Dim>& sizes,
             DType dtype, Load load)
      : source_(source), extents_(extents), sizes_(sizes), dtype_(dtype), load_(std::move(load)) {}

  Expr index(const Syntax& syntax) const;
  // One more than the largest value of an index.
  Dim reach(const Syntax& syntax) const;
  Expr value(const Syntax& syntax) const;

 private:
  const Syntax* non_affine_part(const Syntax& syntax) const;
  bool is_whole_name(const std::string& name) const {
    return extents_.contains(name) || sizes_.contains(name);
  }
  Expr affine(const Syntax& syntax) const;
  Expr affine(const Syntax& syntax, const std::function<Expr(const Axis&)>& position) const;
  Expr number(double given) const {
    return dtype_ == DType::kFloat32 ? Expr(given) : constant(given, dtype_);
  }
  Expr real(const Syntax& syntax) const { return cast(value(syntax), dtype_); }
  // In int32, if it is + - * of indices, sizes and numbers with no point or exponent. Otherwise null.
  Expr whole(const Syntax& syntax) const;
  // Of operands that meet. If one is an integer, so are those that are `whole`.
  std::vector<Expr> values(const std::vector<const Syntax*>& operands) const;
  // The two in one type: an integer, if each is one, and else the float.
  std::pair<Expr, Expr> alike(const Expr& a, const Expr& b) const;
  Expr name(const Syntax& syntax) const;
  Expr arithmetic(const Syntax& syntax) const;
  Expr raised(const Syntax& base, const Syntax& exponent) const;
  Expr function(const Syntax& syntax) const;
  Expr centered(const Syntax& call) const;
  Expr quantized(const Syntax& call) const;
  Expr activation(const Syntax& syntax, const EpilogueKind& kind) const;
  Expr choice(const Syntax& condition, const Syntax& if_true, const Syntax& if_false) const;
  Expr choice(const Syntax& condition, const Expr& if_true, const Expr& if_false) const;
  void expect_arguments(const Syntax& call, size_t least, size_t most) const;

  std::string_view source_;
  const IndexExtents& extents_;
  const std::map<std::string, Dim>& sizes_;
  DType dtype_;
  Load load_;
};

}  // namespace autotune
