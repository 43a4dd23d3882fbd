#include "report/omissions.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "support/text.h"
#include "task/task_math.h"

namespace autotune {

std::vector<Omissions> omissions_of(const Winners& winners, const std::string& target) {
  std::set<std::string> summed;
  for (const Winner& winner : winners.found) {
    if (winner.standing->target() == target) summed.insert(name_without_math(winner.name));
  }
  std::vector<Omissions> all;
  for (const TunedModel& model : winners.models) {
    if (model.target != target) continue;
    const int64_t left_out = std::ranges::count_if(
        model.tasks, [&](const std::string& name) { return !summed.contains(name_without_math(name)); });
    if (left_out < std::ssize(model.tasks))
      all.push_back({model.name, model.scope, std::ssize(model.tasks), left_out});
  }
  return all;
}

std::string to_text(const Omissions& omissions) {
  const std::string subject = "The total for " + printable(omissions.model);
  const std::string caveat = caveat_text(omissions.scope, subject);
  if (omissions.tasks_left_out == 0) return caveat;
  return fmt::format("{} lacks a result for {} of {}.", caveat.empty() ? subject : caveat + " It",
                     omissions.tasks_left_out, counted(omissions.tasks, "task"));
}

Json to_json(const Omissions& omissions) {
  return to_json(omissions.scope)
      .set("name", omissions.model)
      .set("tasks_left_out", omissions.tasks_left_out);
}

}  // namespace autotune
