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
    const int64_t own = std::ssize(model.tasks) - left_out;
    if (own > 0)
      all.push_back({model.name, model.scope, std::ssize(model.tasks), left_out, std::ssize(summed) - own});
  }
  return all;
}

std::string to_text(const Omissions& omissions) {
  const std::string subject = "The total for " + printable(omissions.model);
  std::string text = caveat_text(omissions.scope, subject);
  const auto add = [&](const std::string& predicate) {
    text += (text.empty() ? subject : " It") + predicate;
  };
  if (omissions.tasks_left_out > 0)
    add(fmt::format(" lacks a result for {} of {}.", omissions.tasks_left_out,
                    counted(omissions.tasks, "task")));
  if (omissions.other_tasks > 0)
    add(fmt::format(" also counts {} of other workloads, and so is not this model's latency.",
                    counted(omissions.other_tasks, "task")));
  return text;
}

Json to_json(const Omissions& omissions) {
  return to_json(omissions.scope)
      .set("name", omissions.model)
      .set("tasks_left_out", omissions.tasks_left_out)
      .set("other_tasks", omissions.other_tasks);
}

}  // namespace autotune
