// The constants that are still to be read or calculated. Whether a model can be compiled depends on the
// elements of very few of them, so that can be found out without its weights.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "model/steps.h"

namespace autotune::model {

class PendingConstants {
 public:
  // `fill` writes the array, or a part of it, from constants that were added before.
  void add(ArrayId array, std::vector<ArrayId> sources, std::function<void()> fill);
  // These arrays, and all that they are made from, get their data.
  void fill(std::vector<ArrayId> arrays);
  void fill_all();

 private:
  struct Job {
    size_t position = 0;
    std::vector<ArrayId> sources;
    std::function<void()> fill;
  };

  std::multimap<ArrayId, Job> jobs_;
  size_t added_ = 0;
};

}  // namespace autotune::model
