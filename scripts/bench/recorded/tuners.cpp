#include "search/tuners.h"

#include <fmt/core.h>

#include "recorded/comparisons.h"
#include "support/table.h"

namespace autotune::bench {

void compare_tuners(const Recordings& recordings, int seeds) {
  const std::vector<size_t> budgets = {50, 100, 200};
  // For each tuner and budget, the figures of some seeds and spaces.
  using Figures = std::vector<std::vector<double>>;
  std::vector<Table::Column> columns = {{"space", Table::Align::kLeft}};
  for (const std::string& tuner : tuner_names()) columns.push_back({tuner});
  Table table(columns);
  const auto add_row = [&](const std::string& title, const Figures& figures) {
    std::vector<std::string> cells = {title};
    for (size_t i = 0; i < figures.size(); i += budgets.size()) {
      cells.push_back(fmt::format("{:.3f} {:.3f} {:.3f}", mean_of(figures[i]), mean_of(figures[i + 1]),
                                  mean_of(figures[i + 2])));
    }
    table.add(cells);
  };

  Figures hard(tuner_names().size() * budgets.size());
  Figures all = hard;
  for (const Recording& recording : recordings) {
    Figures row;
    for (const std::string& tuner : tuner_names()) {
      for (const auto& figures : recording.fractions(tuner_named(tuner), {.count = seeds}, budgets))
        row.push_back(figures);
    }
    add_row(recording.name() + (recording.is_easy() ? " (easy)" : ""), row);
    for (size_t i = 0; i < row.size(); ++i) {
      all[i].push_back(mean_of(row[i]));
      if (!recording.is_easy()) hard[i].push_back(mean_of(row[i]));
    }
  }
  if (!hard[0].empty()) add_row(fmt::format("mean of {}, not easy", hard[0].size()), hard);
  add_row("mean of all", all);
  fmt::print("The mean fraction of the optimum after 50, 100 and 200 trials, over {} seeds\n\n{}\n", seeds,
             table.text());
}

}  // namespace autotune::bench
