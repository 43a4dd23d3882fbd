// bench_onednn WORKLOAD LOG: each task's best kernel beside oneDNN's. Start it with scripts/bench/onednn.
#include <fmt/core.h>

#include <cmath>
#include <cstdio>

#include "frontend/workload_file.h"
#include "ir/reference.h"
#include "onednn_kernels.h"
#include "onednn_recipes.h"
#include "support/table.h"
#include "support/version.h"
#include "tuned_kernels.h"
#include "worker/compare.h"

namespace autotune::bench {
namespace {

constexpr int kRounds = 15;

struct Comparison {
  const Task* task = nullptr;
  Score ours;
  Score theirs;
  std::string implementation;

  double speed_up() const { return theirs.seconds / ours.seconds; }
};

std::vector<float> output_of(Contender& contender) {
  std::vector<float> values = contender.output();
  contender.rest();
  return values;
}

void require_agreement(const Task& task, Contender& ours, Contender& theirs) {
  const std::vector<float> found = output_of(ours);
  const std::vector<float> expected = output_of(theirs);
  const TensorId output = task.compute.stages.back().output;
  // Both round, so each may use up the tolerance.
  const Tolerance tolerance = tolerance_for(task.compute, output, expected);
  const Check check{.absolute = 2 * tolerance.absolute,
                    .relative = 2 * tolerance.relative,
                    .shape = task.compute.tensors[output].shape};
  if (const std::optional<WrongElement> wrong = first_wrong_element(found, expected, check)) {
    throw Error(
        kExitIncomplete,
        fmt::format("task \"{}\": we and oneDNN disagree: {}", task.name, describe(*wrong, "output", check)),
        "");
  }
}

Comparison compare(const Task& task, TunedKernels& tuned, OpenMpTeam& team) {
  const std::unique_ptr<Contender> ours = tuned.best_for(task);
  const Peer theirs = fastest_onednn_kernel(task, tuned.cache(), team);
  require_agreement(task, *ours, *theirs.kernel);
  const std::vector<Score> scores = race({{ours.get(), theirs.kernel.get()}}, tuned.cache(), kRounds);
  return {&task, scores[0], scores[1], theirs.description};
}

void print_table(const std::vector<Comparison>& comparisons) {
  Table table({{"task", Table::Align::kLeft},
               {"count"},
               {"autotune"},
               {"spread"},
               {"GFLOP/s"},
               {"oneDNN"},
               {"spread"},
               {"GFLOP/s"},
               {"speed-up"},
               {"oneDNN's fastest", Table::Align::kLeft}});
  for (const Comparison& row : comparisons) {
    std::vector<std::string> cells = {row.task->name, std::to_string(row.task->count)};
    for (const Score& score : {row.ours, row.theirs}) {
      cells.insert(cells.end(), {format_seconds(score.seconds), fmt::format("{:.1f}%", 100 * score.spread),
                                 format_number(row.task->flops / score.seconds * 1e-9)});
    }
    cells.insert(cells.end(), {format_number(row.speed_up()) + "x", row.implementation});
    table.add(cells);
  }
  fmt::print("{}", table.text());
}

void print_totals(const std::vector<Comparison>& comparisons) {
  Seconds ours = 0;
  Seconds theirs = 0;
  double mean_logarithm = 0;
  for (const Comparison& row : comparisons) {
    ours += static_cast<double>(row.task->count) * row.ours.seconds;
    theirs += static_cast<double>(row.task->count) * row.theirs.seconds;
    mean_logarithm += std::log(row.speed_up()) / static_cast<double>(comparisons.size());
  }
  fmt::print("\nCount-weighted total: autotune {}, oneDNN {}: {:.3f}x oneDNN's speed\n", format_seconds(ours),
             format_seconds(theirs), theirs / ours);
  fmt::print("Geometric mean: {:.3f}x. All outputs agree.\n", std::exp(mean_logarithm));
}

void run(const std::string& workload_path, const std::string& log_path) {
  const Workload workload = read_workload(workload_path);
  for (const Task& task : workload.tasks) refuse_unsupported(task);
  TunedKernels tuned(log_path);
  OpenMpTeam team(tuned.host().cpus);
  const Target& target = tuned.host().target;
  fmt::print("{}: autotune {} against oneDNN {}\n", workload.name, version(), onednn_version());
  fmt::print("{}, {}, pinned threads: {}, constants {}\n", target.model, name_of(target.isa), target.threads,
             name_of(tuned.cache()));
  fmt::print("Medians of {} interleaved rounds; the spread is their interquartile range.\n\n", kRounds);
  std::fflush(stdout);

  std::vector<Comparison> comparisons;
  for (const Task& task : workload.tasks) comparisons.push_back(compare(task, tuned, team));
  print_table(comparisons);
  print_totals(comparisons);
}

}  // namespace
}  // namespace autotune::bench

int main(int argc, char** argv) {
  using namespace autotune;
  try {
    if (argc != 3) throw InputError("expected a workload and a log", "start this with scripts/bench/onednn");
    bench::run(argv[1], argv[2]);
    return kExitDone;
  } catch (const Error& error) {
    fmt::print(stderr, "bench: error: {}\n", error.what());
    if (!error.hint().empty()) fmt::print(stderr, "  hint: {}\n", error.hint());
    return error.status();
  } catch (const std::exception& error) {
    fmt::print(stderr, "bench: error: {}\n", error.what());
    return kExitEnvironment;
  }
}
