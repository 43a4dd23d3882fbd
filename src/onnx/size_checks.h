// What a node asks of sizes that vary. What holds at all sizes costs nothing, what holds at none is an
// InputError at once, and the rest become rules of the Graph, which each call is checked against.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "onnx/shapes.h"

namespace autotune::graph {

class SizeChecks {
 public:
  struct Demand {
    Expr holds;
    std::string complaint;
    std::optional<std::pair<Dim, Dim>> equates;  // the first stands for both from now on
  };

  // The complaint is as for `require`: "its window of 3 is larger than its input of tokens".
  void require_sizes(const Expr& condition, std::string complaint);
  // Returns the one to go on with. `complaint` is the same, or empty for "the extents A and B differ".
  Dim require_equal(const Dim& a, const Dim& b, std::string complaint = {});
  // The same for each axis. The ranks must agree.
  Shape require_same_shape(const Shape& a, const Shape& b, const std::string& complaint);
  // As in NumPy, but only an extent that is never more than 1 is stretched. Others must be equal.
  Shape broadcast(const Shape& a, const Shape& b);

  const std::vector<Demand>& demands() const { return demands_; }

 private:
  std::vector<Demand> demands_;
};

}  // namespace autotune::graph
