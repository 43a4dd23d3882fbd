// Sizes that depend on data: their names, their values, and which of them matter.
//
// No call gives such a size, so it simply takes a value, its upper bound unless told otherwise. What
// depends on it is found by building the graph again with another value. That needs nothing of the shape
// rules, and sees through any arithmetic on shapes and any spelling of a limit (Slice, TopK, Min).
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "onnx/graph.h"

namespace autotune::graph {

// Hands out the sizes' names and values, over all the builds of one model.
class Sizes {
 public:
  // The same in every build for one `place`: "boxes_1", "boxes_2"... in the order first met.
  const std::string& name_at(const std::string& place, const std::string& family);
  bool has_flag(const std::string& name) const { return flags_.contains(name); }
  // The value of a size in this build.
  int64_t take(const std::string& name, std::optional<int64_t> bound, std::string origin);

  // Calls `build` as often as it takes. Returns the graph at the sizes' final values, with `data_sizes`
  // filled in. Throws InputError for a flag that exceeds its size's bound.
  Graph settle(const SizeValues& flags, const std::function<Graph()>& build);
  // Those of the last build.
  const std::vector<DataSize>& taken() const { return taken_; }

 private:
  struct Choices {
    SizeValues pinned;  // taken whatever the bound
    SizeValues limits;  // tighter than the bound
    bool obey_flags = false;
  };

  Graph build_with(Choices choices);
  bool can_probe() const;
  bool decides_work(const DataSize& size, const std::vector<DataSize>& all, const Ints& work);
  int64_t least_with_same_work(const DataSize& size, SizeValues limits, const Ints& work);
  std::optional<Ints> work_with(Choices choices);

  std::map<std::string, std::string> names_;
  std::map<std::string, int> family_counts_;
  std::function<Graph()> build_;
  SizeValues flags_;
  Choices choices_;
  std::vector<DataSize> taken_;
  std::optional<DataSize> exceeded_;  // by its flag; holds the bound
  int64_t values_built_ = 0;
};

}  // namespace autotune::graph
