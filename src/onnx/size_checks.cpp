#include "onnx/size_checks.h"

namespace autotune::graph {
namespace {

// A number, or else the shorter formula: (h + 15)//16 rather than 2*((h + 31)//32).
bool is_plainer(const Dim& a, const Dim& b) {
  if (a.is_fixed() != b.is_fixed()) return a.is_fixed();
  return formula_text(a).size() < formula_text(b).size();
}

}  // namespace

void SizeChecks::require_sizes(const Expr& condition, std::string complaint) {
  if (is_false(condition)) throw InputError(complaint);
  if (!is_true(condition)) demands_.push_back({condition, std::move(complaint)});
}

Dim SizeChecks::require_equal(const Dim& a, const Dim& b, std::string complaint) {
  if (a == b) return a;
  if (complaint.empty()) complaint = fmt::format("the extents {} and {} differ", a, b);
  const Expr holds = equal(a, b);
  if (is_false(holds)) throw InputError(complaint);
  const std::pair<Dim, Dim> equates = is_plainer(b, a) ? std::pair(b, a) : std::pair(a, b);
  demands_.push_back({holds, std::move(complaint), equates});
  return equates.first;
}

Shape SizeChecks::require_same_shape(const Shape& a, const Shape& b, const std::string& complaint) {
  if (a.size() != b.size()) throw InputError(complaint);
  Shape shape;
  for (size_t i = 0; i < a.size(); ++i) shape.push_back(require_equal(a[i], b[i], complaint));
  return shape;
}

Shape SizeChecks::broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Dim& extent = shape[a.size() - b.size() + i];
    Dim other = b[i];
    if (extent == other || other == 1) continue;
    if (extent != 1) {
      const std::string complaint =
          fmt::format("the shapes {} and {} do not broadcast", list_text(a), list_text(b));
      // Such as the last row of what may have none.
      if (other.most() == 1 && extent.most() > 1) {
        require_equal(other, 1, complaint);
        continue;
      }
      if (extent.most() == 1 && other.most() > 1)
        require_equal(extent, 1, complaint);
      else
        other = require_equal(extent, other, complaint);
    }
    extent = other;
  }
  return shape;
}

}  // namespace autotune::graph
