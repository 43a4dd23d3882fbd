// What a target's total leaves out of the models whose tasks it sums.
#pragma once

#include <string>
#include <vector>

#include "report/winners.h"

namespace autotune {

struct Omissions {
  std::string model;
  ModelScope scope;
  int64_t tasks = 0;
  int64_t tasks_left_out = 0;  // for want of a result
  int64_t other_tasks = 0;     // that the total has, and the model has not
};

// One for each model that has a task among the target's winners.
std::vector<Omissions> omissions_of(const Winners& winners, const std::string& target);

// Printable sentences. Empty if nothing is left out.
std::string to_text(const Omissions& omissions);
Json to_json(const Omissions& omissions);

}  // namespace autotune
