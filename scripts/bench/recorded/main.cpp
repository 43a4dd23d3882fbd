// Replays recorded spaces through the tuners, in the batches that `tune` uses.
#include <fmt/core.h>

#include <array>
#include <cmath>
#include <deque>
#include <filesystem>
#include <future>
#include <set>

#include "common/program.h"
#include "search/tuners.h"
#include "support/lines.h"
#include "support/table.h"
#include "support/text.h"
#include "task/recorded.h"

namespace autotune::bench {
namespace {

constexpr std::array<size_t, 3> kBudgets = {50, 100, 200};
// A space that random search solves in the smallest budget tells the tuners apart no more.
constexpr double kTooEasy = 0.98;
// So many logs of the other device are learnt from, in turn.
constexpr int kTeachers = 5;

using Fractions = std::array<double, kBudgets.size()>;
using Trials = std::vector<Observation>;

struct Recording {
  std::string name;
  RecordedSpace space;
  Seconds optimum = INFINITY;

  explicit Recording(const std::filesystem::path& path)
      : name(path.stem()), space(read_text(path, SIZE_MAX)) {
    for (const Point& point : space.members())
      optimum = std::min(optimum, observe(point).seconds.value_or(INFINITY));
  }

  Observation observe(const Point& point) const {
    const RecordedSpace::Result& result = space.look_up(point);
    return {point, result.status == RecordedSpace::Result::Status::kOk ? std::optional(result.seconds)
                                                                       : std::nullopt};
  }

  Trials search(const std::string& tuner_name, uint64_t seed, const Trials& hints = {}) const {
    const auto tuner = TunerFactory(tuner_name).make(space, seed);
    if (!hints.empty()) tuner->hint(hints);
    Trials trials;
    while (trials.size() < kBudgets.back()) {
      const std::vector<Point> batch = tuner->propose(trials.empty() ? 1 : tuner->preferred_batch());
      if (batch.empty()) break;
      for (const Point& point : batch) tuner->tell(trials.emplace_back(observe(point)));
    }
    return trials;
  }

  // `hints` are used in turn. Two threads share the seeds.
  Fractions mean_fractions(const std::string& tuner, int seeds,
                           const std::vector<Trials>& hints = {{}}) const {
    const auto half = [&](int first) {
      Fractions sums{};
      for (int seed = first; seed < seeds; seed += 2) {
        const Trials trials = search(tuner, seed, hints[seed % hints.size()]);
        for (size_t b = 0; b < kBudgets.size(); ++b) {
          Seconds best = INFINITY;
          for (size_t i = 0; i < std::min(kBudgets[b], trials.size()); ++i)
            best = std::min(best, trials[i].seconds.value_or(INFINITY));
          sums[b] += optimum / best / seeds;
        }
      }
      return sums;
    };
    std::future<Fractions> odd = std::async(std::launch::async, half, 1);
    return plus(half(0), odd.get());
  }

  static Fractions plus(Fractions a, const Fractions& b, double weight = 1) {
    for (size_t i = 0; i < a.size(); ++i) a[i] += weight * b[i];
    return a;
  }
};

std::string text_of(const Fractions& f) { return fmt::format("{:.3f} {:.3f} {:.3f}", f[0], f[1], f[2]); }

// Prints the table, and returns the default tuner's column.
std::vector<Fractions> compare_tuners(const std::deque<Recording>& recordings, int seeds) {
  std::vector<Table::Column> columns = {{"space", Table::Align::kLeft}};
  for (const std::string& tuner : tuner_names()) columns.push_back({tuner});
  Table table(columns);
  std::vector<std::vector<Fractions>> telling;
  std::vector<Fractions> of_default;
  for (const Recording& recording : recordings) {
    std::vector<Fractions> row;
    std::vector<std::string> cells = {recording.name};
    bool too_easy = false;
    for (const std::string& tuner : tuner_names()) {
      cells.push_back(text_of(row.emplace_back(recording.mean_fractions(tuner, seeds))));
      too_easy |= tuner == "random" && row.back()[0] > kTooEasy;
    }
    if (too_easy) cells[0] += " (easy)";
    table.add(cells);
    of_default.push_back(row[0]);
    if (!too_easy) telling.push_back(row);
  }
  std::vector<std::string> means = {fmt::format("mean of {}, not easy", telling.size())};
  for (size_t t = 0; t < tuner_names().size(); ++t) {
    Fractions mean{};
    for (const auto& row : telling)
      mean = Recording::plus(mean, row[t], 1.0 / static_cast<double>(telling.size()));
    means.push_back(text_of(mean));
  }
  table.add(means);
  fmt::print("The mean fraction of the optimum after 50, 100 and 200 trials, over {} seeds\n\n{}", seeds,
             table.text());
  return of_default;
}

// Nothing unless the two are the same kernel: all that one tried are configs of the other.
std::vector<Trials> logs_of(const Recording& teacher, const Recording& pupil) {
  if (&teacher == &pupil || teacher.space.members() != pupil.space.members()) return {};
  std::vector<Trials> logs;
  for (int i = 0; i < kTeachers; ++i) logs.push_back(teacher.search(tuner_names()[0], 1000 + i));
  return logs;
}

void compare_transfers(const std::deque<Recording>& recordings, const std::vector<Fractions>& alone,
                       int seeds) {
  Table table({{"space", Table::Align::kLeft},
               {"learning from 200 trials of", Table::Align::kLeft},
               {"alone"},
               {"taught"}});
  for (size_t p = 0; p < recordings.size(); ++p) {
    for (const Recording& teacher : recordings) {
      const std::vector<Trials> logs = logs_of(teacher, recordings[p]);
      if (logs.empty()) continue;
      table.add({recordings[p].name, teacher.name, text_of(alone[p]),
                 text_of(recordings[p].mean_fractions(tuner_names()[0], seeds, logs))});
    }
  }
  fmt::print("\n{}", table.text());
}

ExitStatus run(const Words& words) {
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(words[0])) {
    if (entry.path().extension() == ".csv") paths.insert(entry.path());
  }
  if (paths.empty()) throw InputError(words[0] + ": it has no .csv file");
  std::deque<Recording> recordings;
  for (const auto& path : paths) recordings.emplace_back(path);
  const int seeds = std::stoi(words[1]);
  compare_transfers(recordings, compare_tuners(recordings, seeds), seeds);
  return kExitDone;
}

}  // namespace
}  // namespace autotune::bench

int main(int argc, char** argv) {
  return autotune::bench::run_program({argv, argv + argc}, {"FOLDER", "SEEDS"}, autotune::bench::run);
}
