// bench_logs WORKLOAD LOG...: the winners of several logs and the defaults, side by side. Start it with
// scripts/bench/convergence.
#include <deque>

#include "common/comparison.h"
#include "common/program.h"
#include "support/table.h"

namespace autotune::bench {
namespace {

ExitStatus run(const Words& arguments) {
  const Workload workload = read_operators(arguments[0]);
  std::vector<Table::Column> columns = {{"task", Table::Align::kLeft}};
  std::deque<TunedKernels> logs;
  for (size_t i = 1; i < arguments.size(); ++i) {
    logs.emplace_back(arguments[i], TargetChoice());
    columns.push_back({arguments[i].substr(arguments[i].rfind('/') + 1)});
  }
  TunedKernels defaults(arguments[1], TargetChoice());
  columns.push_back({"defaults"});

  Table table(columns);
  std::vector<Seconds> totals(logs.size() + 1);
  for (const Task& task : workload.tasks) {
    std::vector<std::unique_ptr<Contender>> kernels;
    for (TunedKernels& log : logs) kernels.push_back(log.best_for(task));
    kernels.push_back(defaults.default_for(task));
    std::vector<Contender*> contenders;
    for (const auto& kernel : kernels) contenders.push_back(kernel.get());
    Words cells = {task.name};
    for (const Score& score : race(contenders, defaults.cache(), {.rounds = 21, .turn = 5e-3})) {
      totals[cells.size() - 1] += static_cast<double>(task.count) * score.seconds;
      cells.push_back(format_seconds(score.seconds));
    }
    table.add(cells);
  }
  Words sums = {"count-weighted total"};
  Words speeds = {"speed, beside the first"};
  for (const Seconds total : totals) {
    sums.push_back(format_seconds(total));
    speeds.push_back(fmt::format("{:.3f}x", totals[0] / total));
  }
  table.add(sums);
  table.add(speeds);
  fmt::print("{} on {}\n{}", workload.name, identity_of(defaults.target(), defaults.cache()), table.text());
  return kExitDone;
}

}  // namespace
}  // namespace autotune::bench

int main(int argc, char** argv) {
  return autotune::bench::run_program({argv, argv + argc}, {"WORKLOAD", "LOG..."}, autotune::bench::run);
}
