#include "common/comparison.h"

#include <fmt/core.h>

#include <cmath>

#include "ir/sizes.h"
#include "support/table.h"
#include "support/version.h"

namespace autotune::bench {
namespace {

struct Row {
  const Task* task = nullptr;
  Score ours;
  Score theirs;
  std::string implementation;

  double speed_up() const { return theirs.seconds / ours.seconds; }
};

void print_table(const std::string& library, const std::vector<Row>& rows,
                 const std::optional<Roofline>& roofline, CacheMode cache) {
  Table table({{"task", Table::Align::kLeft},
               {"count"},
               {"autotune"},
               {"spread"},
               {"GFLOP/s"},
               {library},
               {"spread"},
               {"GFLOP/s"},
               {"speed-up"},
               {"of roofline"},
               {"its fastest", Table::Align::kLeft}});
  for (const Row& row : rows) {
    std::vector<std::string> cells = {row.task->name, std::to_string(row.task->count)};
    for (const Score& score : {row.ours, row.theirs}) {
      cells.insert(cells.end(), {format_seconds(score.seconds), fmt::format("{:.1f}%", 100 * score.spread),
                                 format_number(row.task->flops / score.seconds * 1e-9)});
    }
    cells.insert(
        cells.end(),
        {format_number(row.speed_up()) + "x",
         roofline ? fmt::format("{:.0f}%", 100 * roofline->least_time(*row.task, cache) / row.ours.seconds)
                  : "",
         row.implementation});
    table.add(cells);
  }
  fmt::print("\n{}", table.text());
}

void print_totals(const std::string& library, const std::vector<Row>& rows, size_t tasks) {
  Seconds ours = 0;
  Seconds theirs = 0;
  double mean_logarithm = 0;
  for (const Row& row : rows) {
    ours += static_cast<double>(row.task->count) * row.ours.seconds;
    theirs += static_cast<double>(row.task->count) * row.theirs.seconds;
    mean_logarithm += std::log(row.speed_up()) / static_cast<double>(rows.size());
  }
  fmt::print("\nCount-weighted total: autotune {1}, {0} {2}: {3:.3f}x {0}'s speed\n", library,
             format_seconds(ours), format_seconds(theirs), theirs / ours);
  fmt::print("Geometric mean: {:.3f}x, over {} of {} tasks. All these outputs agree.\n",
             std::exp(mean_logarithm), rows.size(), tasks);
}

class Comparison {
 public:
  Comparison(TunedKernels& tuned, const std::vector<Library>& libraries, Pace pace)
      : tuned_(tuned), libraries_(libraries), pace_(pace), rows_(libraries.size()) {}

  void add(const Task& task) {
    ++tasks_;
    survive(task, "autotune", [&] { race_on(task); });
  }

  ExitStatus finish(const std::optional<Roofline>& roofline) {
    for (size_t i = 0; i < libraries_.size(); ++i) {
      if (rows_[i].empty()) {
        fmt::print("\n{} ran no task.\n", libraries_[i].name);
        status_ = kExitIncomplete;
        continue;
      }
      print_table(libraries_[i].name, rows_[i], roofline, tuned_.cache());
      print_totals(libraries_[i].name, rows_[i], tasks_);
    }
    return status_;
  }

 private:
  void survive(const Task& task, const std::string& who, const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      fmt::print(stderr, "bench: error: task \"{}\": {}: {}\n", task.name, who, error.what());
      status_ = kExitIncomplete;
    }
  }

  std::optional<Peer> fastest_of(const Library& library, const Task& task,
                                 const ReferenceOutputs& reference) {
    std::optional<Peer> fastest;
    survive(task, library.name, [&] {
      Selection selection(reference, library.slack, tuned_.cache(), {pace_.rounds / 3, pace_.turn / 3});
      library.offer_kernels(task, selection);
      fastest = selection.take_winner();
    });
    return fastest;
  }

  void race_on(const Task& task) {
    const ReferenceOutputs reference(task);
    const std::unique_ptr<Contender> ours = tuned_.best_for(task);
    if (const std::optional<std::string> mistake = reference.mistake_of(*ours, 1))
      throw Error(kExitIncomplete, *mistake, "");
    std::vector<Contender*> contenders = {ours.get()};
    std::vector<std::optional<Peer>> peers;
    for (const Library& library : libraries_) {
      if (peers.emplace_back(fastest_of(library, task, reference)))
        contenders.push_back(peers.back()->kernel.get());
    }

    const std::vector<Score> scores = race(contenders, tuned_.cache(), pace_);
    std::string progress = fmt::format("{}: autotune {}", task.name, format_seconds(scores[0].seconds));
    for (size_t i = 0, next = 1; i < peers.size(); ++i) {
      if (!peers[i]) continue;
      rows_[i].push_back({&task, scores[0], scores[next++], peers[i]->description});
      progress += fmt::format(", {} {}", libraries_[i].name, format_seconds(rows_[i].back().theirs.seconds));
    }
    fmt::print(stderr, "{}\n", progress);
  }

  TunedKernels& tuned_;
  const std::vector<Library>& libraries_;
  Pace pace_;
  std::vector<std::vector<Row>> rows_;  // for each library
  size_t tasks_ = 0;
  ExitStatus status_ = kExitDone;
};

}  // namespace

Workload read_operators(const std::string& path) {
  Workload workload = read_workload(path);
  for (const Task& task : workload.tasks) {
    const auto refuse = [&](const char* reason, const char* cure) {
      throw InputError(
          fmt::format("{}: task \"{}\": {}, so no library can be compared with it", path, task.name, reason),
          cure);
    };
    if (task.own_space() != nullptr) refuse("it is no operator", "leave it out");
    if (!sizes_of(task.compute).empty()) refuse("its sizes vary", "give it a number in place of each range");
  }
  return workload;
}

ExitStatus compare(const Workload& workload, TunedKernels& tuned, const std::vector<Library>& libraries,
                   Pace pace, std::optional<Roofline> roofline) {
  fmt::print("{}: autotune {} against", workload.name, version());
  for (const Library& library : libraries)
    fmt::print("{} {} {}", &library == libraries.data() ? "" : ",", library.name, library.version);
  fmt::print("\nOn {}\n", identity_of(tuned.target(), tuned.cache()));
  fmt::print("Medians of {} interleaved rounds; the spread is their interquartile range.\n", pace.rounds);

  if (roofline) {
    fmt::print(
        "The roofline is {:.0f} GFLOP/s, and {:.0f} GB/s for cold weights. Winograd and skipped padding can "
        "pass it.\n",
        roofline->flops * 1e-9, roofline->cold_bytes * 1e-9);
  }
  Comparison comparison(tuned, libraries, pace);
  for (const Task& task : workload.tasks) comparison.add(task);
  return comparison.finish(roofline);
}

}  // namespace autotune::bench
