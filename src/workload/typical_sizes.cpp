#include "workload/typical_sizes.h"

#include <fmt/core.h>

#include <set>

#include "ir/sizes.h"
#include "support/text.h"

namespace autotune {

Workload with_typical_sizes(Workload workload, const TypicalSizes& typical) {
  if (typical.empty()) return workload;
  std::set<std::string> names;
  for (Task& task : workload.tasks) {
    const OpenSizes sizes = sizes_of(task.compute);
    if (sizes.empty()) continue;
    for (const OpenSize& size : sizes) names.insert(size.name);
    TypicalSizes merged = typical;
    merged.insert(task.typical.begin(), task.typical.end());
    Json spelling = to_json(task);
    declare_sizes(spelling, sizes, merged);
    task = within(fmt::format("--typical: task \"{}\"", task.name), [&] { return make_task(spelling); });
  }
  for (const auto& [name, values] : typical) {
    if (names.contains(name)) continue;
    throw InputError(fmt::format("--typical: no task has a size named '{}'", printable(name)),
                     names.empty() ? "their sizes are all fixed, so leave the flag out"
                                   : "they have " + joined(std::vector(names.begin(), names.end()), ", "));
  }
  return workload;
}

}  // namespace autotune
