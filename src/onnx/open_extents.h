// What operators need where an extent may vary from call to call, and so may be 0 in some.
#pragma once

#include <string>
#include <vector>

#include "onnx/definition.h"
#include "onnx/inference.h"

namespace autotune::graph {

// A condition on sizes.
inline Expr is_empty(const Shape& shape) {
  std::vector<Expr> lacking;
  for (const Dim& extent : shape) lacking.push_back(less(extent, 1));
  return any_of(lacking);
}

// Data as an index that cannot stray, as from `to_index`. A call's arrays end where its own extents do.
inline Expr index_within(const Expr& value, const Bounds& bounds) {
  const Dim most = max(bounds.most, bounds.least);
  return min(max(to_index(value, {bounds.least.least(), most.most()}), Expr(bounds.least)), Expr(most));
}
inline Expr index_below(const Expr& value, const Dim& extent) { return index_within(value, {0, extent - 1}); }

// For a node that has yielded its first output, each element of which needs some element of the source.
inline void require_elements(Inference& op, const Shape& source,
                             const char* complaint = "its input is empty") {
  op.require_sizes(any_of({logical_not(is_empty(source)), is_empty(op.results.at(0).shape)}), complaint);
}

// The other way round: each of the updates needs some element of the output.
inline void require_targets(Inference& op, const Shape& updates) {
  op.require_sizes(any_of({logical_not(is_empty(op.results.at(0).shape)), is_empty(updates)}),
                   "it has updates for an empty tensor");
}

// That NumPy stretches the part to the whole, and the whole not at all.
inline void require_stretches_to(SizeChecks& op, const Shape& part, const Shape& whole,
                                 const std::string& complaint) {
  require(part.size() <= whole.size(), "{}", complaint);
  for (size_t back = 1; back <= part.size(); ++back) {
    const Dim& extent = part[part.size() - back];
    if (extent != 1) op.require_equal(whole[whole.size() - back], extent, complaint);
  }
}

}  // namespace autotune::graph
